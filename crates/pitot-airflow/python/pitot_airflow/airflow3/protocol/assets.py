"""Assets, their aliases and their events."""

from airflow.sdk.api.datamodels import _generated as models

from ... import Json, asset_events
from .. import records
from ..records import instant
from .base import Handler, Refused, reply

MAX_EVENTS = 100_000


class Assets(Handler):
    def ValidateInletsAndOutlets(self, request: Json) -> Json:
        """No asset is inactive, since a DAG whose asset clashes with another is not loaded."""
        return reply("InactiveAssetsResult")

    def asset_of(self, reference: Json) -> Json:
        return asset_events.find_asset(self.call_pitot, reference.get("name") or reference["uri"])

    def GetAssetByName(self, request: Json) -> Json:
        return reply("AssetResult", **self.asset_of(request))

    GetAssetByUri = GetAssetByName

    def GetAssetsByAlias(self, request: Json) -> Json:
        assets = asset_events.assets_of_alias(self.call_pitot, request["alias_name"])
        return reply("AssetsByAliasResult", assets=[reply("AssetResult", **asset) for asset in assets])

    def GetAssetEventByAsset(self, request: Json) -> Json:
        dataset = request.get("alias_name") or self.asset_of(request)["name"]
        is_ascending = request.get("ascending", True)
        limit = request.get("limit")
        events: list[Json] = []
        for event in asset_events.history(self.call_pitot, dataset):
            time = instant(event["stored_at"])
            if time < (request.get("after") or time) or (not is_ascending and len(events) == limit):
                break
            if time <= (request.get("before") or time):
                events.append(records.fitted(models.AssetEventResponse, records.asset_event(event)))
            if len(events) > MAX_EVENTS:
                raise Refused(f"{dataset} has more than {MAX_EVENTS} such events; ask for fewer with after()")
        if is_ascending:
            events.reverse()
        return reply("AssetEventsResult", asset_events=events[:limit])

    GetAssetEventByAssetAlias = GetAssetEventByAsset
