"""Extracts fields from a letter as quotes, and sets the doubtful ones aside for a person to review."""

import json

from _setup import MODEL, server
from openai import OpenAI

LETTER = """Dear Ms Okafor,
Invoice INV-20417 from Harbour Freight Ltd came to £1,250.00, and is due on 4 May 2027.
Kind regards, Tomás Lindqvist"""
# The letter names no bank, so whatever is quoted for that is wrong.
FIELDS = ["invoice_number", "company", "amount", "due_date", "bank"]
QUOTE = {"type": "string", "x-guided-quote": True, "maxLength": 40}
SCHEMA = {"type": "object", "properties": dict.fromkeys(FIELDS, QUOTE), "required": FIELDS}
# Choose these on answers that you have checked.
LEAST_PROBABILITY, MOST_OVERRIDDEN = 0.5, 0.5


def main(base_url):
    """Returns the fields that were accepted, and those for review."""
    reply = OpenAI(base_url=base_url, api_key="unused").chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": f"{LETTER}\n\nExtract {', '.join(FIELDS)} as JSON."}],
        response_format={"type": "json_schema", "json_schema": {"name": "invoice", "schema": SCHEMA}},
        temperature=0,
        max_tokens=200,
        extra_body={"vllm_xargs": {"guided_source": LETTER, "guided_scores": True, "guided_finish": "close"}},
    )
    choice, accepted, for_review = reply.choices[0], {}, {}
    for name, quote in json.loads(choice.message.content).items():
        score = choice.guided_scores[f"/{name}"]
        is_sure = score["probability"] >= LEAST_PROBABILITY and score["overridden"] <= MOST_OVERRIDDEN
        (accepted if is_sure else for_review)[name] = quote
        figures = f"probability {score['probability']:.2f}, overridden {score['overridden']:.2f}"
        print(f"{'accept' if is_sure else 'REVIEW'} {name}: {quote!r} at {LETTER.index(quote)} ({figures})")
    return accepted, for_review


if __name__ == "__main__":
    with server() as url:
        main(url)
