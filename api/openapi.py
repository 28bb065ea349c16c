"""The OpenAPI 3.1 document, generated from the operations and the models that validate."""

import re
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from api.operations import Operation, PublicRoute
from schemas.api import ErrorData, Health, Readiness, Reply

Schema = dict[str, Any]

_ENVELOPE: Any = Reply


class _RequestSchemas(GenerateJsonSchema):
    def typed_dict_schema(self, schema: Any) -> Schema:
        described = super().typed_dict_schema(schema)
        # Kafka needs an event's id, but the API fills in one that is missing.
        if {"type", "event_id"} <= schema["fields"].keys():
            described["required"].remove("event_id")
        return described


def describe_api(operations: Sequence[Operation], public: Sequence[PublicRoute]) -> Schema:
    models: dict[str, TypeAdapter[Any]] = {
        "error": TypeAdapter(Reply[ErrorData | None]),
        "health": TypeAdapter(Health),
        "readiness": TypeAdapter(Readiness),
    }
    for operation in operations:
        if operation.reply is not None or not operation.download:
            models[f"{_name(operation)} reply"] = TypeAdapter(_ENVELOPE[operation.reply])
        if operation.body is not None:
            models[f"{_name(operation)} body"] = operation.body
    mode: JsonSchemaMode = "validation"
    found, shared = TypeAdapter.json_schemas(
        [(key, mode, model) for key, model in models.items()],
        ref_template="#/components/schemas/{model}",
        schema_generator=_RequestSchemas,
    )
    content = {key: {"application/json": {"schema": schema}} for (key, _), schema in found.items()}

    paths: dict[str, Schema] = defaultdict(dict, _open_paths(content))
    for operation in operations:
        paths[operation.path][operation.method.lower()] = _describe(operation, content)
    for route in public:
        paths[route.path]["get"] = _describe_public(route, content)
    return {
        "openapi": "3.1.0",
        "info": {"title": "simwarden", "version": version("simwarden")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": shared["$defs"], "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _name(operation: Operation) -> str:
    return "_".join([operation.method.lower(), *re.findall(r"\w+", operation.path.removeprefix("/api"))])


def _describe(operation: Operation, content: Schema) -> Schema:
    name = _name(operation)
    query = operation.query.model_json_schema()
    enveloped = content.get(f"{name} reply", {})
    described = {
        "operationId": name,
        "summary": operation.summary,
        "description": f"The least role is {operation.least_role}.",
        "tags": [operation.tag],
        "parameters": [
            *(_parameter("path", key, kind.json_schema(), True) for key, kind in operation.parameters.items()),
            *(
                _parameter("query", key, schema, key in query.get("required", ()))
                for key, schema in query["properties"].items()
            ),
        ],
        "responses": {
            str(operation.status): {"description": "Success", "content": enveloped | _files(operation.download)},
            "4XX": {"description": "The caller's error", "content": content["error"]},
            "5XX": {"description": "The server's error", "content": content["error"]},
        },
    }
    if operation.upload:
        described["requestBody"] = {"required": True, "content": _files(operation.upload)}
    elif operation.body is not None:
        described["requestBody"] = {"required": True, "content": content[f"{name} body"]}
    return described


def _describe_public(route: PublicRoute, content: Schema) -> Schema:
    return {
        "summary": route.summary,
        "tags": ["contracts"],
        "security": [],
        "parameters": [_parameter("path", key, kind.json_schema(), True) for key, kind in route.parameters.items()],
        "responses": {
            "200": {"description": "Success", "content": {route.media_type: {}}},
            "4XX": {"description": "The caller's error", "content": content["error"]},
        },
    }


def _files(media_types: Sequence[str]) -> Schema:
    return {media_type: {"schema": {"type": "string", "format": "binary"}} for media_type in media_types}


def _parameter(place: str, name: str, schema: Schema, required: bool) -> Schema:
    # A URL has no null: an optional parameter is left out.
    choices = [choice for choice in schema.get("anyOf", [schema]) if choice != {"type": "null"}]
    schema = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return {"name": name, "in": place, "required": required, "schema": schema}


def _open_paths(content: Schema) -> dict[str, Schema]:
    def get(summary: str, body: Schema, *statuses: str) -> Schema:
        responses = {status: {"description": summary, "content": body} for status in statuses}
        return {"get": {"summary": summary, "tags": ["health"], "security": [], "responses": responses}}

    return {
        "/healthz": get("Whether the process is alive", content["health"], "200"),
        "/readyz": get("Whether its servers answer", content["readiness"], "200", "503"),
        "/metrics": get("Metrics for Prometheus", {"text/plain": {"schema": {"type": "string"}}}, "200", "401"),
    }
