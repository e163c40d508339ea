"""The features that the plugin can do without, each with its seams."""

from .notation import Feature, Seam
from .required import OPENAI, REQUEST

_ROUTES = "vllm.entrypoints.launchers.app", "attach_endpoint_plugins"
_ROUTES_HOOK = Seam("vllm.plugins.endpoint_plugins.interface", "attach_endpoint_plugins(app, ...)")
_ENDPOINT_GUARD = (Seam(*_ROUTES, "frontend.endpoint_guard.patch"), _ROUTES_HOOK)
_REASONING_S_END = Seam(
    "vllm.reasoning.abs_reasoning_parsers", "ReasoningParser: find_reasoning_end is_reasoning_end_streaming"
)

FLAGS = Feature(
    "the --guided-decoding-* flags",
    "they and their variables are refused",
    (
        Seam(
            "vllm.engine.arg_utils",
            "AsyncEngineArgs StructuredOutputsConfig; "
            "EngineArgs: structured_outputs_config add_cli_args(parser) create_structured_outputs_config() "
            "from_cli_args(args)",
            "engine_args.patch",
            early=True,
        ),
    ),
)

# Serving

HEADERS = Feature(
    "the x-guided-* headers and the cores' metrics",
    "they are left out",
    (Seam(*_ROUTES, "frontend.app.patch"), _ROUTES_HOOK, Seam("vllm.v1.engine.async_llm", "AsyncLLM: errored")),
)
DRY_RUN = Feature(
    "the dry run",
    "/v1/guided/explain is refused",
    (
        *HEADERS.seams,
        Seam(
            "vllm.v1.engine.async_llm",
            "AsyncLLM: generate(prompt, sampling_params, request_id, lora_request, data_parallel_rank, ...) "
            "input_processor",
            "frontend.dry_run.patch",
        ),
        Seam(
            "vllm.v1.engine.input_processor",
            "InputProcessor: process_inputs(request_id, prompt, params, supported_tasks, lora_request, "
            "data_parallel_rank, ...)",
        ),
    ),
)
RESPONSES = Feature(
    "constraints on /v1/responses",
    "a request with one is refused there",
    (
        Seam(
            f"{OPENAI}.responses.protocol",
            f"ResponsesRequest: {REQUEST} background check_custom_tool_format(data)?; "
            "ResponsesResponse: from_request(request, ...)",
            "frontend.requests.patch_responses",
            mirrors="ResponsesRequest: check_tool_usage; _resolve_named_tool_choice",
        ),
        Seam(
            f"{OPENAI}.responses.serving",
            "OpenAIServingResponses: create_responses(request, ...)",
            "frontend.serving.patch_responses",
        ),
    ),
    _ENDPOINT_GUARD,
)
FAILED_RESPONSES = Feature(
    "response.failed",
    "a Responses stream that fails in mid-output is dropped",
    (
        Seam(
            f"{OPENAI}.responses.serving",
            "OpenAIServingResponses: response_store responses_stream_generator(...) "
            "responses_full_generator(request, ...) responses_background_stream_generator(...)",
            "frontend.failed_responses.patch",
        ),
    ),
)
MESSAGES = Feature(
    "constraints on /v1/messages",
    "a request with one is refused there",
    (
        Seam(
            "vllm.entrypoints.anthropic.protocol",
            "AnthropicMessagesRequest: output_config",
            "frontend.requests.patch_messages",
        ),
        Seam("vllm.entrypoints.anthropic.serving", "", mirrors="AnthropicServingMessages: _handle_output_config"),
    ),
    _ENDPOINT_GUARD,
)
TOKEN_STREAMS = Feature(
    "a 400 for a stream of token ids",
    "its refusal comes as its first event",
    (
        Seam(
            "vllm.entrypoints.scale_out.token_in_token_out.serving",
            "ServingTokens: serve_tokens(request, ...)",
            "frontend.serving.patch_tokens",
        ),
    ),
)
QUIET_OLD_FIELDS = Feature(
    "a log without vLLM's warning of guided_* fields",
    "vLLM says that they are ignored, though they are enforced",
    (
        Seam(
            "vllm.entrypoints.serve.engine.protocol", "_REMOVED_GUIDED_FIELDS", "frontend.requests.patch_removed_fields"
        ),
    ),
)
STOP_STRINGS = Feature(
    "checking an output that a stop string has ended",
    "such an output is reported as cut",
    (
        Seam(
            "vllm.v1.engine.async_llm",
            "AsyncLLM: generate(sampling_params, ...)",
            "frontend.stop_strings.patch_async_llm",
        ),
        Seam("vllm.v1.engine.llm_engine", "LLMEngine: step()", "frontend.stop_strings.patch_engine"),
        Seam("vllm.v1.engine", "EngineCoreRequest: reasoning_ended reasoning_parser_kwargs"),
        Seam("vllm.reasoning", "ReasoningParserManager"),
        _REASONING_S_END,
    ),
)
STREAMING_INPUT = Feature(
    "constraints on streaming input",
    "a turn with one is refused",
    (
        Seam("vllm.v1.core.sched.scheduler", "Scheduler: _update_request_as_session(session, ...)", "core.turns.patch"),
        Seam("vllm.v1.core.sched.scheduler", "Scheduler: structured_output_manager"),
        Seam("vllm.v1.request", "RequestStatus: WAITING WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR"),
        Seam(
            "vllm.v1.structured_output.request",
            "StructuredOutputRequest: reasoning_parser_kwargs from_sampling_params(sampling_params)",
        ),
    ),
)
SCORES = Feature(
    "guided_scores",
    "the option is refused",
    (
        *HEADERS.seams,
        Seam("vllm.outputs", "CompletionOutput: finish_reason index", "frontend.offline_scores.patch_outputs"),
        Seam(
            "vllm.v1.engine.async_llm",
            "AsyncLLM: generate(sampling_params, ...) abort(request_id, internal, ...) output_processor",
            "frontend.served_scores.patch_async_llm",
            mirrors="AsyncLLM: _add_request",
        ),
        Seam(
            "vllm.v1.engine.llm_engine",
            "LLMEngine: add_request(params, ...) step() output_processor",
            "frontend.offline_scores.patch_engine",
        ),
        Seam("vllm.v1.engine.core_client", "EngineCoreClient: add_request(request) add_request_async(request)"),
        Seam(
            "vllm.v1.engine.output_processor",
            "OutputProcessor: add_request(request, prompt, parent_req, request_index, queue) "
            "process_outputs(engine_core_outputs, ...) request_states; RequestState: parent_req request_index; "
            "RequestOutputCollector: __init__(output_kind, request_id) get()",
        ),
        Seam(
            "vllm.v1.engine",
            "EngineCoreOutput: new_token_ids request_id trace_headers; EngineCoreOutputs: outputs; EngineCoreRequest: "
            "arrival_time block_hashes external_req_id mm_features prompt_embeds prompt_token_ids request_id",
        ),
        Seam("vllm.sampling_params", "RequestOutputKind: FINAL_ONLY; SamplingParams: _all_stop_token_ids detokenize n"),
        Seam("vllm.v1.engine.core", "EngineCore: model_executor", "core.scores.patch"),
        Seam(
            "vllm.v1.core.sched.scheduler",
            "Scheduler: add_request(request, ...) update_from_output(model_runner_output, ...)",
        ),
        Seam("vllm.v1.core.sched.output", "GrammarOutput: structured_output_request_ids"),
        Seam("vllm.v1.executor.abstract", "Executor: collective_rpc(method, ...)"),
        Seam(
            "vllm.v1.outputs",
            "ModelRunnerOutput: req_ids sampled_token_ids; "
            "AsyncModelRunnerOutput: get_output() get_kv_connector_output()?",
        ),
        Seam(
            "vllm.v1.worker.worker_base",
            "WorkerWrapperBase: worker; WorkerBase: model_runner sample_tokens(grammar_output)",
        ),
        Seam(
            "vllm.v1.worker.gpu.model_runner",
            "GPUModelRunner: batch_sharder sample(...) structured_outputs_worker",
        ),
        Seam("vllm.v1.worker.gpu.input_batch", "InputBatch: cu_num_logits num_draft_tokens req_ids"),
        Seam("vllm.v1.worker.gpu.sample.output", "SamplerOutput: sampled_token_ids"),
        Seam(
            "vllm.v1.worker.gpu.structured_outputs",
            "StructuredOutputsWorker: apply_grammar_bitmask(logits, input_batch, ...) mask_stride",
        ),
    ),
)
LOOPS = Feature(
    "leading an output out of a loop",
    "repetition_detection cuts it, whatever guided_finish says",
    (
        Seam(
            "vllm.sampling_params",
            "SamplingParams: min_tokens repetition_detection; "
            "RepetitionDetectionParams: max_pattern_size min_count min_pattern_size",
        ),
        Seam("vllm.v1.core.sched.utils", "", mirrors="check_stop check_sequence_repetition"),
    ),
)

# Tools

TOOLS = Feature(
    "tool calls",
    "a strict tool, a forced call, allowed_tools and a custom tool's grammar are refused",
    (
        Seam(
            "vllm.parser.abstract_parser",
            "_xgrammar_supports(structured_outputs); "
            "Parser: adjust_request(request, ...) parse(model_output, request, model_output_token_ids, ...) "
            "parse_delta(delta_text, delta_token_ids, request, finished, ...) count_reasoning_tokens(token_ids) "
            "always_adjust_request model_tokenizer reasoning_parser tool_parser tool_strict_level",
            "frontend.tool_builders.patch_support_check",
            mirrors="DelegatingParser: adjust_request _apply_structural_tag parse parse_delta",
        ),
        Seam("vllm.parser.parser_manager", "ParserManager: get_parser(...)", "frontend.tools.patch_parsers"),
        Seam("vllm.entrypoints.generate.base.protocol", "DeltaFunctionCall DeltaMessage DeltaToolCall FunctionCall"),
        _REASONING_S_END,
        Seam("vllm.tool_parsers.tool_strict_level", "ToolStrictLevel: AUTO FUNCTION PARAMETER"),
        Seam(
            "vllm.tool_parsers.utils",
            "get_function_tools(tools) custom_tool_as_function_dict(tool)",
            "frontend.tool_choices.patch_shown_tools",
            mirrors="flat_namespace_tool_name",
        ),
    ),
)
ANY_TAG = Feature(
    "tags that xgrammar cannot read",
    "vLLM refuses them",
    (
        Seam(
            "vllm.entrypoints.generate.base.protocol",
            "validate_structural_tag_payload(payload, parameter)",
            "frontend.tool_builders.patch_tag_check",
        ),
    ),
)
CLASHING_DEFINITIONS = Feature(
    "tools whose $defs share a name",
    "vLLM refuses them under a parser without a tag",
    (Seam("vllm.tool_parsers.utils", "_get_tool_schema_defs(tools)", "frontend.tool_builders.patch_call_list"),),
)
COHERE = Feature(
    "Cohere's tools",
    "they are refused under its parser",
    (
        Seam(
            "vllm.parser.cohere_command",
            "convert_schema_to_structural_tags(tools, ...) _tool_definitions_to_schema_list(tools)",
            "frontend.tool_builders.patch_cohere",
        ),
    ),
)
KIMI_K3 = Feature(
    "Kimi K3's tools",
    "they are refused under its parser",
    (
        Seam(
            "vllm.tool_parsers.structural_tag_registry",
            "JSONSchemaFormat _k3_arguments_block(parameters)",
            "frontend.tool_builders.patch_registry",
        ),
    ),
)

# Offline

OLD_OFFLINE_API = Feature(
    "guided_decoding= and guided_options_request=",
    "vLLM refuses them as unknown arguments",
    (
        Seam(
            "vllm.sampling_params", "SamplingParams: from_optional clone", "frontend.old_api.patch_params", early=True
        ),
        Seam(
            "vllm.entrypoints.llm",
            "LLM: generate(sampling_params, ...) get_default_sampling_params()",
            "frontend.old_api.patch_llm",
            early=True,
        ),
    ),
)
OFFLINE_SCHEMA_IN_PROMPT = Feature(
    "guided_schema_in_prompt in LLM.chat",
    "the option is refused offline",
    (
        Seam(
            "vllm.entrypoints.llm",
            "LLM: chat(messages, sampling_params, ...) enqueue_chat(messages, sampling_params, ...) llm_engine",
            "frontend.prompts.patch_llm",
        ),
    ),
)
OFFLINE_DETAILS = Feature(
    "prompt_index, and guided_plan on an unconstrained result",
    "they are not set",
    (
        Seam(
            "vllm.entrypoints.common.offline",
            "OfflineInferenceMixin: _render_and_add_requests(prompts, params, ...)",
            "frontend.offline.patch",
        ),
        Seam("vllm.outputs", "RequestOutput", "frontend.outputs.patch_results"),
    ),
)
BEAM_SEARCH = Feature(
    "constraints on offline beam search",
    "a search with one is refused",
    (
        Seam(
            "vllm.entrypoints.generate.beam_search.offline",
            "get_beam_search_eos_token_ids; BeamSearchOfflineMixin: "
            "_init_beam_search_structured_output(structured_outputs, tokenizer) _build_beam_sampling_params(...)",
            "frontend.beam_search.patch",
        ),
        Seam("vllm.sampling_params", "MAX_LOGPROB_TOKEN_IDS; SamplingParams: logprob_token_ids logprobs"),
        Seam("vllm.v1.engine.llm_engine", "LLMEngine: input_processor"),
        Seam("vllm.v1.engine.input_processor", "InputProcessor: generation_config_fields"),
    ),
    (Seam("vllm.entrypoints.llm", "LLM", "frontend.beam_search.patch_guard"),),
)
NAMED_TOKENIZERS = Feature(
    "vllm-guided explain --tokenizer", "the option is refused", (Seam("vllm.tokenizers", "get_tokenizer"),)
)

# Speed

QUICK_REASONING = Feature(
    "the short cut through reasoning",
    "the reasoning parser is asked at every token",
    (
        _REASONING_S_END,
        Seam("vllm.reasoning.abs_reasoning_parsers", "ReasoningParser: reasoning_end_token_ids"),
        Seam(
            "vllm.reasoning.basic_parsers", "BaseThinkingReasoningParser: end_token_id is_reasoning_end_streaming(...)"
        ),
    ),
)
SITTING_OUT = Feature(
    "letting a request with slow masks sit out",
    "it holds up every step of its batch",
    (
        Seam("vllm.v1.core.sched.scheduler", "Scheduler: current_step running schedule(...)"),
        Seam("vllm.v1.request", "Request: next_decode_eligible_step"),
    ),
)
MASK_TABLE = Feature(
    "the mask table",
    "--guided-decoding-mask-table is refused",
    (
        Seam("vllm.v1.engine.core", "EngineCore: _initialize_kv_caches(...) model_executor", "core.mask_table.patch"),
        Seam("vllm.config.scheduler", "SchedulerConfig: max_num_seqs"),
        Seam("vllm.v1.core.sched.output", "GrammarOutput: grammar_bitmask structured_output_request_ids"),
        Seam(
            "vllm.v1.executor.abstract",
            "Executor: collective_rpc(method, args, ...) sample_tokens(grammar_output, ...)",
        ),
        Seam(
            "vllm.v1.worker.worker_base",
            "WorkerWrapperBase: worker; WorkerBase: device model_runner sample_tokens(grammar_output)",
        ),
        Seam("vllm.v1.worker.gpu.model_runner", "GPUModelRunner: structured_outputs_worker"),
        Seam("vllm.v1.worker.gpu.input_batch", "InputBatch: req_ids cu_num_logits"),
        Seam(
            "vllm.v1.worker.gpu.structured_outputs",
            "StructuredOutputsWorker: apply_grammar_bitmask(logits, input_batch, grammar_req_ids, grammar_bitmask)",
        ),
    ),
)
# Patched apart from its feature, so that the method can be refused with the reason.
DRAFT_METHODS = Seam(
    "vllm.v1.worker.gpu.spec_decode.speculator_config",
    "register_speculative_method(name, config_cls); SpeculatorConfig: speculator_class configure(spec)",
)
DRAFTS = Feature(
    "the speculative method 'guided'",
    "it is refused",
    (
        DRAFT_METHODS,
        Seam("vllm.v1.worker.gpu.spec_decode.suffix.config", "SuffixSpeculatorConfig: configure(spec)"),
        Seam(
            "vllm.v1.worker.gpu.spec_decode.suffix.speculator",
            "SuffixSpeculator: __init__(vllm_config, device, req_states)",
        ),
        Seam(
            "vllm.v1.worker.gpu.spec_decode.utils",
            "DraftTokensHandler: set_draft_tokens(input_batch, draft_tokens)",
            mirrors="DraftTokensHandler: get_draft_tokens()",
        ),
        Seam(
            "vllm.v1.worker.gpu.model_runner",
            "GPUModelRunner: draft_tokens_handler req_states update_requests(scheduler_output)",
        ),
        Seam("vllm.utils.torch_utils", "async_tensor_h2d(data, device, dtype, ...)"),
        Seam(
            "vllm.config.speculative",
            "SpeculativeConfig: custom_method enable_adaptive_verification num_speculative_tokens_per_batch_size"
            " suffix_decoding_max_cached_requests",
        ),
        Seam("vllm.v1.worker.gpu.states", "RequestState: draft_tokens last_sampled_tokens req_id_to_index total_len"),
        Seam(
            "vllm.v1.engine.core",
            "EngineCore: async_scheduling step_fn",
            mirrors="EngineCoreProc: _process_engine_step()",
        ),
        Seam(
            "vllm.v1.core.sched.scheduler",
            "Scheduler: running schedule(...) update_from_output(scheduler_output, ...)",
        ),
        Seam("vllm.v1.core.sched.interface", "SchedulerInterface: should_schedule()"),
        Seam(
            "vllm.v1.core.sched.output",
            "SchedulerOutput: num_spec_tokens_to_schedule scheduled_new_reqs scheduled_spec_decode_tokens",
        ),
        Seam(
            "vllm.v1.request",
            "Request: all_token_ids is_prefill_chunk num_output_placeholders num_prompt_tokens spec_token_ids",
        ),
    ),
)

FEATURES = tuple(value for value in list(vars().values()) if isinstance(value, Feature))
