"""What the method `guided` costs the scheduler in CPU time, and how often a step waits, as the batch grows.

No model runs. Outputs are written beforehand, over 16 generated schemas, and each prompt has its output's values among
other words. The worker's look-up, which takes no time of the scheduler's, is played by a match of one token.
"""

import json
import os
import random
import statistics
import time
from types import SimpleNamespace

import _traffic
from _stack import Stack, environment_for

DRAFTS, STEPS, WARM_UP = 6, 400, 150
# Requests in the batch, the share of them that is constrained, and the tokens of each prompt.
CASES = [(1, 1, 500), (8, 1, 500), (32, 1, 500), (128, 1, 500), (256, 1, 500), (32, 1 / 32, 500), (8, 1, 100_000)]


def notes(value, key=""):
    if isinstance(value, dict):
        return "".join(notes(inner, name) for name, inner in value.items())
    return "".join(notes(item, key) for item in value) if isinstance(value, list) else f"{key}: {value}\n"


class Server:
    """vLLM's scheduler and worker, as far as drafts go."""

    def __init__(self, stack, batch, prompt_tokens):
        from vllm_guided_plugin._vllm.core.drafts import Drafts

        self.stack, self.rng, self.requests, self.rests = stack, random.Random(batch), {}, {}
        self.new, self.finished = [], set()
        self.schemas = [_traffic.schema(self.rng) for _ in range(16)]
        self.filler = stack.tokens(" ".join(self.rng.choices(_traffic.WORDS, k=prompt_tokens)))[:prompt_tokens]
        sizes = stack.config.speculative_config.num_speculative_tokens_per_batch_size
        self.width = next(count for _, high, count in sizes if batch <= high)
        scheduler = SimpleNamespace(
            requests=self.requests, structured_output_manager=stack.manager, vllm_config=stack.config
        )
        self.drafts = Drafts(scheduler, may_wait=True)

    def admit(self, *, is_constrained):
        schema = self.rng.choice(self.schemas)
        value = _traffic.instance(schema, self.rng)
        request = self.stack.open(prompt=self.filler + self.stack.tokens("\n" + notes(value)), json=schema)
        # A step is always in flight.
        request.num_output_placeholders = 1
        if not is_constrained:
            request.structured_output_request = None
        self.requests[request.request_id] = request
        self.new.append(SimpleNamespace(req_id=request.request_id))
        self.rests[request.request_id] = self.stack.tokens(json.dumps(value))

    def schedule(self):
        step = SimpleNamespace(
            finished_req_ids=self.finished,
            scheduled_new_reqs=self.new,
            num_scheduled_tokens=dict.fromkeys(self.requests, 1 + self.width),
            num_spec_tokens_to_schedule=self.width,
            scheduled_spec_decode_tokens=dict.fromkeys(self.requests, ()),
        )
        self.new, self.finished = [], set()
        return step

    def drafts_of(self, step):
        """As the worker makes them."""
        drafts = {}
        for id in step.num_scheduled_tokens.keys() & self.requests.keys():
            request = self.requests[id]
            if request.num_tokens > request.num_prompt_tokens:
                last, *earlier = reversed(request.all_token_ids[-500:])
                found = earlier[: earlier.index(last)][::-1] if last in earlier else []
                length, *script = step.guided_scripts.get(id, [0])
                rest = script[request.num_tokens - length :]
                own = rest[1:] if rest[:1] == [last] else []
                drafts[id] = (own + (found + [last] * self.width)[len(own) :])[: self.width]
        return drafts

    def sample(self, ids, drafts):
        sampled = []
        for id in ids:
            request, rest = self.requests[id], self.rests[id]
            sampled.append(tokens := rest[: len(os.path.commonprefix([drafts.get(id, []), rest])) + 1])
            del rest[: len(tokens)]
            request.append_output_token_ids(tokens)
            assert self.stack.manager.accept_tokens(request, tokens)
            if not rest:
                del self.requests[id], self.rests[id]
                self.finished.add(id)
        return sampled


def timed(function, *arguments):
    started = time.thread_time()
    return function(*arguments), time.thread_time() - started


def measure(stack, batch, share, prompt_tokens):
    server, rows = Server(stack, batch, prompt_tokens), []

    def schedule():
        constrained = sum(request.structured_output_request is not None for request in server.requests.values())
        for count in range(batch - len(server.requests)):
            server.admit(is_constrained=constrained + count < share * batch)
        step = server.schedule()
        return step, timed(server.drafts.after_scheduling, step)[1]

    in_flight, _ = schedule()
    for _ in range(STEPS):
        ids, drafts = (
            [id for id in in_flight.num_scheduled_tokens if id in server.requests],
            server.drafts_of(in_flight),
        )
        constrained = [id for id in ids if server.requests[id].structured_output_request]
        _, masks = timed(stack.manager.grammar_bitmask, server.requests, constrained, drafts)
        waits, deciding = timed(server.drafts.must_wait)
        ahead = None if waits else schedule()
        sampled = server.sample(ids, drafts)
        _, following = timed(server.drafts.after_output, in_flight)
        in_flight, sending = ahead or schedule()
        rows.append((len(ids), sum(map(len, sampled)), waits, masks, deciding + following + sending))
    requests, tokens, waits, masks, drafting = zip(*rows[WARM_UP:], strict=True)
    times = statistics.mean(masks), statistics.mean(drafting), max(drafting)
    return server.width, sum(tokens) / sum(requests), statistics.mean(waits), *(1e3 * seconds for seconds in times)


if __name__ == "__main__":
    os.environ |= environment_for("plugin")
    stack = Stack("plugin", DRAFTS)
    print("batch constrained  prompt  drafts  tokens a pass  waits  masks, ms  drafting, ms: mean  longest")
    for batch, share, prompt_tokens in CASES:
        result = "{:8}{:15.2f}{:7.0%}{:11.2f}{:20.2f}{:9.2f}".format(*measure(stack, batch, share, prompt_tokens))
        print(f"{batch:5}{round(share * batch):12}{prompt_tokens:8}{result}", flush=True)
