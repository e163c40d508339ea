"""A pydantic model with an enum, sent as `guided_json`, on whichever engine the request prefers."""

from enum import StrEnum

from _setup import MODEL, server
from openai import OpenAI
from pydantic import BaseModel, Field


class CarType(StrEnum):
    sedan = "sedan"
    suv = "SUV"
    truck = "Truck"
    coupe = "Coupe"


class Car(BaseModel):
    brand: str = Field(max_length=12)
    model: str = Field(max_length=12)
    car_type: CarType


def main(base_url):
    client = OpenAI(base_url=base_url, api_key="unused")
    for backend in ("auto", "outlines"):
        response = client.chat.completions.with_raw_response.create(
            model=MODEL,
            messages=[{"role": "user", "content": "Describe the most iconic car of the 90s in JSON."}],
            temperature=0,
            max_tokens=200,
            extra_body={"guided_json": Car.model_json_schema(), "guided_decoding_backend": backend},
        )
        car = Car.model_validate_json(response.parse().choices[0].message.content)
        print(f"asked for {backend}, served by {response.headers['x-guided-engine']}: {car.model_dump_json()}")


if __name__ == "__main__":
    with server() as url:
        main(url)
