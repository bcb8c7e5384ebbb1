"""Checks a file of events, one a line, against the specification's schemas and OpenLineage's own Python client."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from openlineage.client import event_v2
from openlineage.client.facet_v2 import error_message_run, job_type_job, nominal_time_run, parent_run
from openlineage.client.serde import Serde
from referencing import Registry, Resource

SCHEMAS = [json.loads(path.read_text()) for path in Path(__file__).with_name("spec").glob("*.json")]
REGISTRY = Registry().with_resources((schema["$id"], Resource.from_contents(schema)) for schema in SCHEMAS)


def validate(value, schema_url):
    checker = Draft202012Validator.FORMAT_CHECKER
    Draft202012Validator({"$ref": schema_url}, registry=REGISTRY, format_checker=checker).validate(value)


def parent_facet(run, job, root, producer):
    root = parent_run.Root(parent_run.RootRun(**root["run"]), parent_run.RootJob(**root["job"]))
    return parent_run.ParentRunFacet(parent_run.Run(**run), parent_run.Job(**job), root, producer=producer)


FACETS = {
    "errorMessage": error_message_run.ErrorMessageRunFacet,
    "jobType": job_type_job.JobTypeJobFacet,
    "nominalTime": nominal_time_run.NominalTimeRunFacet,
    "parent": parent_facet,
}


def read_facet(name, facet):
    fields = {key: value for key, value in facet.items() if not key.startswith("_")}
    return FACETS[name](**fields, producer=facet["_producer"])


def read(event):
    """The client has no parser, so this makes its objects from the fields. They refuse unknown fields and bad values."""
    run, job = (
        {**part, "facets": {name: read_facet(name, facet) for name, facet in part["facets"].items()}}
        for part in (event["run"], event["job"])
    )
    return event_v2.RunEvent(
        eventType=event_v2.RunState(event["eventType"]),
        eventTime=event["eventTime"],
        producer=event["producer"],
        run=event_v2.Run(**run),
        job=event_v2.Job(**job),
        inputs=[event_v2.InputDataset(**dataset) for dataset in event["inputs"]],
        outputs=[event_v2.OutputDataset(**dataset) for dataset in event["outputs"]],
    )


def essence(value):
    """Leaves out the empty facets that the client adds, and the schemas' versions, which are the client's own."""
    if isinstance(value, list):
        return [essence(item) for item in value]
    if isinstance(value, dict):
        return {key: essence(item) for key, item in value.items() if item != {} and not key.endswith("schemaURL")}
    return value


events = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
for event in events:
    validate(event, event["schemaURL"])
    for facet in [*event["run"]["facets"].values(), *event["job"]["facets"].values()]:
        validate(facet, facet["_schemaURL"])
    # The client has no class for Pitot's own facet.
    del event["run"]["facets"]["pitot_run"]
    assert essence(Serde.to_dict(read(event))) == essence(event), event
print(f"{len(events)} valid events")
