"""The scoring of an output that has ended, as a generator that a server or an offline engine drives."""

from collections.abc import Generator
from typing import Any

from ...classes import as_schema
from ...constraint import PREFIX_OPTION
from ...errors import ConstraintError
from ...language.reading import Reading
from ...log import log_if_a_bug
from ...params import kinds_in
from ...scores.finder import Shape
from ...scores.scorer import OutputScores, Scorer
from ...scores.transcript import Transcript
from ...settings import Settings
from ..planners import SCORES_OPTION, planner_for
from ..stop_reasons import FAILED_BY_A_BUG
from . import metrics
from .errors import output_failure
from .notes import RequestNotes
from .recordings import Recording, record_outputs, recordings_of

# It yields the requests for a round of passes, and is sent their results.
Scoring = Generator[list[Any], list[Any], None]


def note_start(engine: Any, reasons: list[str | None]) -> None:
    """Start to record an engine's scored outputs, given each core's answer to `guided_start_scores`."""
    if "guided_why_no_scores" not in vars(engine):
        engine.guided_why_no_scores = next(filter(None, reasons), None)
        record_outputs(engine.output_processor)


def refuse_if_unable(engine: Any) -> None:
    if engine.guided_why_no_scores:
        raise ConstraintError("unsupported", engine.guided_why_no_scores, SCORES_OPTION)


def _scoring(engine: Any, output: Any, recording: Recording, notes: RequestNotes | None) -> Scoring:
    if recording.has_gaps:
        raise RuntimeError("an output's tokens came without their measurements")
    params, config = recording.request.sampling_params, engine.vllm_config.structured_outputs_config
    planner = planner_for(engine.model_config, config, engine.renderer.tokenizer)
    prefix = params.extra_args.get(PREFIX_OPTION) or b""
    prefix = prefix.encode() if isinstance(prefix, str) else prefix
    transcript = Transcript(recording.measurements, planner.vocabulary, params.all_stop_token_ids, prefix)
    scorer = Scorer(transcript, _shape_of(params, notes, planner.settings), is_whole=output.finish_reason == "stop")
    while passes := scorer.passes():
        asked = [(each, recording.request_for(each, engine.model_config.max_model_len)) for each in passes]
        if asked := [(each, request) for each, request in asked if request is not None]:
            metrics.LABEL_PASSES.inc(len(asked))
            results = yield [request for _, request in asked]
            for (each, _), result in zip(asked, results, strict=True):
                # A pass that has failed leaves its branch undecided.
                for passed in recordings_of(result).values() if result is not None else ():
                    for measurement in passed.measurements:
                        scorer.answer(each, measurement)
    scores: OutputScores = scorer.scores()
    output.guided_scores = scores.content
    if notes is not None:
        notes.scores[output.index] = scores


def _shape_of(params: Any, notes: RequestNotes | None, settings: Settings) -> Shape:
    def loaded(source: Any) -> Any:
        return Reading(settings).load_json(source) if isinstance(source, str) else as_schema(source)

    layout = notes.layout if notes else None
    asked = notes.sent if notes and layout else params.structured_outputs
    kind = kinds_in(asked)[0] if asked else None
    source = loaded(getattr(asked, kind)) if kind in ("json", "choice") else None
    if notes is None or notes.admitted is None or layout is None:
        return Shape(kind, source)
    schemas = [tool.get("parameters") for tool in loaded(params.structured_outputs.structural_tag)["tools"]]
    return Shape(kind, source, layout, schemas, notes.admitted.plan.value_kinds)


def scorings(engine: Any, result: Any, notes: RequestNotes | None) -> list[tuple[Any, Scoring]]:
    """Each scored output that ends with this result, and its scoring."""
    recordings = recordings_of(result)
    return [
        (output, _scoring(engine, output, recordings.pop(output.index), notes))
        for output in (result.outputs if recordings else ())
        if output.index in recordings and output.finish_reason not in (None, "abort", "error")
    ]


def next_round(scoring: Scoring, results: Any) -> list[Any]:
    """The requests for the next passes, given the results of the last. Empty once the output has its scores."""
    try:
        return scoring.send(results)
    except StopIteration:
        return []
    except Exception as error:
        log_if_a_bug(error)
        raise output_failure(FAILED_BY_A_BUG) from None
