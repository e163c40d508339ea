"""Requests for the benchmark of drafts. Each task has two: one for a new schema, and one about other facts."""

import json
from typing import NamedTuple

from support import record

NAME, COUNT = {"type": "string", "maxLength": 16}, {"type": "integer", "minimum": 0, "maximum": 9999}
LONG = {"type": "string", "maxLength": 200}
# Each task's name and schema, and the facts for its two requests.
SHORT_VALUES = [
    (
        "record_order",
        record(customer_name=NAME, product_name=NAME, quantity=COUNT, is_gift={"type": "boolean"}),
        ["Maria ordered 3 lamps as a gift.", "Tom bought 12 pencils for himself."],
    ),
    (
        "book_flight",
        record(departure_city=NAME, arrival_city=NAME, cabin_class={"enum": ["economy", "business"]}),
        ["Fly from Oslo to Rome in business.", "Fly from Lima to Quito in economy."],
    ),
    (
        "add_film",
        record(title=NAME, release_year=COUNT, director=record(first_name=NAME, last_name=NAME)),
        ["Jaws, 1975, by Steven Spielberg.", "Alien, 1979, by Ridley Scott."],
    ),
    (
        "open_ticket",
        record(summary=NAME, priority={"enum": ["low", "medium", "high"]}, assigned_team=NAME),
        ["Login fails; urgent; for the web team.", "A typo; not urgent; for the docs team."],
    ),
]
SHOWN_SCHEMAS = [
    (
        "add_contact",
        record(full_name=NAME, home_city=NAME, age_in_years=COUNT),
        ["Greta Holm, 41, lives in Bergen.", "Omar Haddad, 29, lives in Tunis."],
    ),
    (
        "reserve_table",
        record(restaurant=NAME, guest_count=COUNT, seating={"enum": ["indoors", "terrace"]}),
        ["A table for 4 on the terrace at Casa Verde.", "A table for 2 indoors at Blue Heron."],
    ),
]
LONG_VALUES = [
    (
        "file_report",
        record(problem=LONG, cause=LONG),
        [
            "Problem: the nightly export stops after the first thousand rows and leaves an empty file\n"
            "Cause: the database closes idle connections while the archive is being compressed",
            "Problem: customers in two regions receive each reminder twice on the last day of the month\n"
            "Cause: both schedulers believe that they hold the lock after the clocks have changed",
        ],
    ),
    (
        "cite_paper",
        record(title=LONG, finding=LONG),
        [
            "Title: Seasonal Migration of Arctic Terns Along the Western Coast of Africa\n"
            "Finding: young birds rest twice as often as adults and arrive nine days later",
            "Title: Corrosion of Steel Bridges Under Repeated Exposure to Road Salt\n"
            "Finding: joints that are washed each spring last about twelve years longer",
        ],
    ),
]


class Edit(NamedTuple):
    """A file with one function, which is to be renamed."""

    path: str
    content: str
    new_name: str

    def as_code(self):
        return f"The file {self.path}:\n```python\n{self.content}```\nRename the function to {self.new_name}."

    def as_json(self):
        """As a tool's result shows it. The answer then has the same escapes, which is the others' best case."""
        return f"{json.dumps({'path': self.path, 'content': self.content})}\nRename the function to {self.new_name}."


EXAMPLE = Edit("a.py", "def f(rows):\n    n = 0\n    for row in rows:\n        n += row.size\n    return n\n", "size")
TOTAL = """def total(items, rate):
    amount = 0
    for item in items:
        amount += item.price * item.count
    return amount * (1 + rate)
"""
NAMES = """def names(users, city):
    found = []
    for user in users:
        if user.city == city:
            found.append(user.name)
    return found
"""
EDITS = [Edit("cart.py", TOTAL, "gross"), Edit("users.py", NAMES, "residents")]
FILE = record(path={"type": "string"}, content={"type": "string"})
FILES = [
    (name, FILE, [(show(EXAMPLE), show(edit)) for edit in EDITS])
    for name, show in (("write_file", Edit.as_code), ("save_file", Edit.as_json))
]


def _asking(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def extraction(name, schema, facts):
    return _asking(f"{facts} Answer in JSON.", structured_outputs={"json": schema})


def tool_call(name, schema, facts):
    tool = {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
    return _asking(f"{facts} Answer in JSON.", tools=[tool], tool_choice="required", parallel_tool_calls=False)


def schema_in_prompt(name, schema, facts):
    text = f"{facts} Answer in JSON, by this schema: {json.dumps(schema)}"
    return _asking(text, structured_outputs={"json": schema})


def copy(name, schema, facts):
    return _asking(f"{facts}\nCopy these values into JSON.", structured_outputs={"json": schema})


def code_edit(name, schema, facts):
    """A small model copies a file into a call only after an example, which also shows the others the call's keys."""
    arguments = {"path": EXAMPLE.path, "content": EXAMPLE.content.replace("f(", f"{EXAMPLE.new_name}(")}
    call = f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
    turns = ("user", facts[0]), ("assistant", call), ("user", facts[1])
    return tool_call(name, schema, "") | {"messages": [{"role": role, "content": text} for role, text in turns]}


def unconstrained(name, schema, facts):
    return _asking(f"{facts[1]} Show the whole file.", max_tokens=50)


WORKLOADS = {
    "extraction": (extraction, SHORT_VALUES),
    "tool calls": (tool_call, SHORT_VALUES),
    "schema in prompt": (schema_in_prompt, SHOWN_SCHEMAS),
    "long values": (copy, LONG_VALUES),
    "code edit": (code_edit, FILES),
    "no constraint": (unconstrained, FILES[:1]),
}
