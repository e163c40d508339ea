"""The seams that enforcement needs. Without one of them, start-up stops."""

from .notation import Seam

OPENAI = "vllm.entrypoints.openai"
# What each class of request has.
REQUEST = "structured_outputs vllm_xargs cache_salt to_sampling_params(...) extract_structured_outputs()"

_EVERY_PROCESS = (
    Seam("vllm", "__version__"),
    Seam("vllm.exceptions", "VLLMValidationError GracefulHTTPError"),
    Seam(
        "vllm.config.vllm",
        "VllmConfig: model_config structured_outputs_config num_speculative_tokens num_spec_tokens_for_verification?",
    ),
    Seam(
        "vllm.config.model",
        "ModelConfig: is_diffusion max_model_len runner_type skip_tokenizer_init tokenizer tokenizer_mode "
        "tokenizer_revision get_vocab_size() try_get_generation_config()",
    ),
    Seam(
        "vllm.config.structured_outputs",
        "StructuredOutputsConfig: backend disable_any_whitespace disable_additional_properties "
        "enable_in_reasoning reasoning_parser",
    ),
    Seam(
        "vllm.sampling_params",
        "SamplingParams: _eos_token_id all_stop_token_ids allowed_token_ids extra_args ignore_eos max_tokens "
        "skip_special_tokens stop stop_token_ids structured_outputs; "
        "StructuredOutputsParams: _backend json json_object regex choice grammar structural_tag whitespace_pattern",
    ),
)

_FRONTEND = (
    Seam(
        "vllm.sampling_params",
        "SamplingParams: _validate_structured_outputs(model_config, structured_outputs_config, tokenizer)",
        "frontend.admission.patch_params",
        mirrors="SamplingParams: verify",
    ),
    Seam(
        "vllm.v1.engine.input_processor",
        "InputProcessor: process_inputs(prompt, ...)",
        "frontend.admission.patch_input_processor",
    ),
    Seam(
        "vllm.v1.engine.async_llm",
        "AsyncLLM: add_request(prompt, params, ...) renderer vllm_config",
        "frontend.admission.patch_async_llm",
    ),
    Seam(
        "vllm.v1.engine.async_llm",
        "AsyncLLM: __init__ get_supported_tasks() engine_core",
        "frontend.start_up.patch_async_llm",
    ),
    Seam("vllm.v1.engine.llm_engine", "LLMEngine: get_supported_tasks() engine_core", "frontend.start_up.patch_engine"),
    Seam(
        "vllm.v1.engine.core_client",
        "AsyncMPClient: call_utility_all_async(method, ...); SyncMPClient: call_utility(method, ...); "
        "InprocClient: engine_core",
    ),
    Seam("vllm.v1.engine", "FinishReason: ERROR LENGTH STOP; EngineCoreRequest: resumable sampling_params"),
    Seam(
        "vllm.v1.engine.detokenizer",
        "BaseIncrementalDetokenizer: output_text; IncrementalDetokenizer: output_token_ids",
    ),
    Seam(
        "vllm.v1.engine.output_processor",
        "FinishReason; RequestOutputCollector: put(output); RequestState: detokenizer queue "
        "from_new_request(request, ...) make_request_output(new_token_ids, finish_reason, stop_reason, ...)",
        "frontend.outputs.patch",
        mirrors="OutputProcessor: process_outputs",
    ),
    Seam(
        f"{OPENAI}.chat_completion.protocol",
        f"ChatCompletionRequest: {REQUEST} to_beam_search_params(...) tools tool_choice resolve_reasoning_ended(...); "
        "BatchChatCompletionRequest: to_chat_completion_request(messages)",
        "frontend.requests.patch_chat",
    ),
    Seam(
        f"{OPENAI}.completion.protocol",
        f"CompletionRequest: {REQUEST} to_beam_search_params(...)",
        "frontend.requests.patch_completion",
    ),
    Seam(
        f"{OPENAI}.chat_completion.serving",
        "OpenAIServingChat: create_chat_completion(request, ...)",
        "frontend.serving.patch_chat",
    ),
    Seam(
        f"{OPENAI}.completion.serving",
        "OpenAIServingCompletion: create_completion(request, ...)",
        "frontend.serving.patch_completion",
    ),
    Seam("vllm.entrypoints.generate.base.serving", "GenerateBaseServing: engine_client"),
)

_CORE = (
    Seam(
        "vllm.v1.engine.core",
        "StructuredOutputManager; EngineCore: add_request(...) scheduler structured_output_manager",
        "core.engine_core.patch",
        mirrors="EngineCore: preprocess_add_request",
    ),
    Seam(
        "vllm.v1.structured_output",
        "StructuredOutputManager: __init__(vllm_config) grammar_init(request) accept_tokens(request, new_token_ids) "
        "grammar_bitmask(requests, structured_output_request_ids, scheduled_spec_decode_tokens) clear_backend() "
        "_get_constraint_bounds(request, spec_tokens, spec_tokens_committed) _masked_reasoning_ends(request) "
        "_use_async_grammar_compilation enable_in_reasoning reasoner_cls tokenizer",
        mirrors="StructuredOutputManager: trim_spec_tokens",
    ),
    Seam(
        "vllm.v1.structured_output.backend_types",
        "StructuredOutputGrammar: accept_tokens(request_id, tokens) validate_tokens(tokens) rollback(num_tokens) "
        "fill_bitmask(bitmask, batch_index) is_terminated() reset()",
    ),
    Seam("vllm.v1.structured_output.request", "StructuredOutputRequest: _grammar grammar reasoner reasoning_ended"),
    Seam(
        "vllm.reasoning.abs_reasoning_parsers",
        "ReasoningParser: is_reasoning_end reasoning_start_str reasoning_end_str implicit_reasoning_end_token_ids",
    ),
    Seam(
        "vllm.v1.request",
        "Request: __init__(request_id, prompt_token_ids, sampling_params, pooling_params, ...) arrival_time cache_salt "
        "is_finished() max_tokens num_output_tokens num_tokens request_id sampling_params status stop_reason "
        "structured_output_request; RequestStatus: FINISHED_STOPPED FINISHED_LENGTH_CAPPED",
    ),
    Seam("vllm.v1.core.sched.scheduler", "Scheduler: requests get_grammar_bitmask(scheduler_output)"),
    Seam(
        "vllm.v1.core.sched.output",
        "SchedulerOutput: make_empty() num_scheduled_tokens has_structured_output_requests",
    ),
)

REQUIRED = (*_EVERY_PROCESS, *_FRONTEND, *_CORE)
