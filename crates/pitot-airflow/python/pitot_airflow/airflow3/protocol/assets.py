"""Assets, their aliases and their events."""

from airflow.sdk.api.datamodels import _generated as models

from ... import Json
from .. import records
from ..records import instant
from .base import Handler, reply


class Assets(Handler):
    def ValidateInletsAndOutlets(self, request: Json) -> Json:
        return reply("InactiveAssetsResult")

    def GetAssetByName(self, request: Json) -> Json:
        return reply("AssetResult", **records.asset(request.get("name") or request["uri"]), group="asset")

    GetAssetByUri = GetAssetByName

    def assets_of(self, alias: str) -> list[str]:
        return self.call_pitot("get_task_state", namespace="alias", asset=alias, key="assets") or []

    def GetAssetsByAlias(self, request: Json) -> Json:
        assets = [self.GetAssetByName({"name": name}) for name in self.assets_of(request["alias_name"])]
        return reply("AssetsByAliasResult", assets=assets)

    def GetAssetEventByAsset(self, request: Json) -> Json:
        dataset = request.get("alias_name") or request.get("name") or request["uri"]
        events = [records.asset_event(event) for event in reversed(self.call_pitot("events", dataset=dataset))]
        if after := request.get("after"):
            events = [event for event in events if instant(event["timestamp"]) >= after]
        if before := request.get("before"):
            events = [event for event in events if instant(event["timestamp"]) <= before]
        events = events[:: 1 if request.get("ascending", True) else -1][: request.get("limit")]
        return reply("AssetEventsResult", asset_events=[records.fitted(models.AssetEventResponse, e) for e in events])

    GetAssetEventByAssetAlias = GetAssetEventByAsset
