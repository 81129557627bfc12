"""Deploys a project on an engine in this process, through the same calls as `stepwell deploy`."""

from msgspec import json

from stepwell.api import operations  # noqa: F401 (importing it registers them)
from stepwell.api.service import OPERATIONS, Api
from stepwell.client.asynchronous import AsyncClient
from stepwell.client.results import DeployedProject
from stepwell.client.wire import DEFAULT_ENDPOINT, Call, Reply
from stepwell.embedded.machines import create_activities
from stepwell.project import Project
from stepwell_engine.cluster.node import Node
from stepwell_engine.errors import Refused


class LocalClient(AsyncClient):
    """A client that calls the API's operations directly, with no connection."""

    def __init__(self, node: Node) -> None:
        super().__init__(DEFAULT_ENDPOINT, access_key_id="", secret_access_key="")
        self._api = Api(node)

    async def deploy_with_activities(self, project: Project) -> DeployedProject:
        """Create those that its machines use too. Raises ValueError or ApiError."""
        deployed = await self.deploy_project(project)
        for machine in project.machines:
            await create_activities(self._api.node, machine.file.text)
        return deployed

    async def _exchange(self, call: Call) -> Reply:
        try:
            reply = await OPERATIONS[call.target](self._api, json.decode(call.body))
        except Refused as refusal:
            body = {"__type": refusal.code, "message": refusal.message}
            return Reply(refusal.status, json.encode(body))
        return Reply(200, json.encode(reply))
