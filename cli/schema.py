"""`simwarden schema`."""

import json
from typing import Literal

from api.asyncapi import describe_topics
from schemas.documents import SchemaName, json_schema
from schemas.settings import load_settings
from streams.topics import Topics


def print_document(name: SchemaName | Literal["asyncapi"]) -> None:
    document = describe_topics(Topics(load_settings().topic_prefix)) if name == "asyncapi" else json_schema(name)
    print(json.dumps(document, indent=2))
