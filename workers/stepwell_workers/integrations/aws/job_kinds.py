"""How to poll and stop each service's `.sync` jobs, and tell whether they succeeded."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeAlias

from stepwell_engine.asl.errors import StatesError
from stepwell_engine.asl.jsonpath.path import child
from stepwell_engine.asl.jsontext import Json
from stepwell_workers.integrations.aws.calls import Call
from stepwell_workers.integrations.aws.dialects import is_transient
from stepwell_workers.integrations.aws.optimized import DIALECTS

_REASON = "The Task state in Stepwell was cancelled."


@dataclass
class Job(ABC):
    call: Call
    submitted: Json  # The reply that started it.

    @abstractmethod
    def describe(self) -> Json:
        """Returns the job's description, which becomes the task's result or cause once it ends."""

    @abstractmethod
    def succeeded(self, description: Json) -> bool | None:
        """Returns None while the job is still running."""

    @abstractmethod
    def stop(self) -> None: ...

    def _ask(self, action: str, **parameters: Json) -> Json:
        return self.call.send(parameters, DIALECTS.get(self.call.resource.service), action=action)


def _only(found: list[Json] | None) -> Json:
    if not found:
        raise StatesError("States.TaskFailed", "The service no longer lists the job.")
    return found[0]


def _verdict(status: str, *failures: str) -> bool | None:
    return status == "SUCCEEDED" if status in ("SUCCEEDED", "FAILED", *failures) else None


class EcsTask(Job):
    def describe(self) -> Json:
        task = _only(self.submitted["Tasks"])
        reply = self._ask("describeTasks", Cluster=task["ClusterArn"], Tasks=[task["TaskArn"]])
        return _only(reply.get("Tasks"))

    def succeeded(self, description: Json) -> bool | None:
        if description["LastStatus"] != "STOPPED":
            return None
        if description.get("StopCode") == "TaskFailedToStart":
            return False
        containers = description.get("Containers", [])
        failed = {each.get("Name") for each in containers if each.get("ExitCode") != 0}
        return not failed or failed <= self._sidecars(description["TaskDefinitionArn"])

    def _sidecars(self, definition: str) -> set[str]:
        """Names the non-essential containers. ECS kills them, so their exit codes are ignored."""
        try:
            reply = self._ask("describeTaskDefinition", TaskDefinition=definition)
        except StatesError as failure:
            if is_transient(failure):
                raise
            return set()
        containers = reply["TaskDefinition"]["ContainerDefinitions"]
        return {each["Name"] for each in containers if each.get("Essential") is False}

    def stop(self) -> None:
        for task in self.submitted["Tasks"]:
            self._ask("stopTask", Cluster=task["ClusterArn"], Task=task["TaskArn"], Reason=_REASON)


class BatchJob(Job):
    def describe(self) -> Json:
        return _only(self._ask("describeJobs", Jobs=[self.submitted["JobId"]]).get("Jobs"))

    def succeeded(self, description: Json) -> bool | None:
        return _verdict(description["Status"])

    def stop(self) -> None:
        self._ask("terminateJob", JobId=self.submitted["JobId"], Reason=_REASON)


class GlueJobRun(Job):
    def describe(self) -> Json:
        name, run = self.submitted["JobName"], self.submitted["JobRunId"]
        return self._ask("getJobRun", JobName=name, RunId=run)["JobRun"]

    def succeeded(self, description: Json) -> bool | None:
        return _verdict(description["JobRunState"], "STOPPED", "TIMEOUT", "ERROR", "EXPIRED")

    def stop(self) -> None:
        name, run = self.submitted["JobName"], self.submitted["JobRunId"]
        self._ask("batchStopJobRun", JobName=name, JobRunIds=[run])


class CodeBuildBuild(Job):
    one, many = "Build", "Builds"  # The API's calls and members are all named after these.

    def describe(self) -> Json:
        reply = self._ask(f"batchGet{self.many}", Ids=[self.submitted[self.one]["Id"]])
        return {self.one: _only(reply.get(self.many))}

    def succeeded(self, description: Json) -> bool | None:
        return _verdict(description[self.one][f"{self.one}Status"], "FAULT", "TIMED_OUT", "STOPPED")

    def stop(self) -> None:
        self._ask(f"stop{self.one}", Id=self.submitted[self.one]["Id"])


class CodeBuildBatch(CodeBuildBuild):
    one, many = "BuildBatch", "BuildBatches"


@dataclass(frozen=True)
class Polled:
    """The usual kind of job, which one call describes and another stops."""

    describe: str
    identity: dict[str, str]  # Each parameter of both calls, and the member that gives its value.
    status: str  # Where it is in the description, with dots between the names.
    successes: tuple[str, ...]
    failures: tuple[str, ...]
    stop: str = ""  # Empty if it cannot be undone.
    within: str = ""  # The member of the reply that is the description, if not all of it is.

    def __call__(self, call: Call, submitted: Json) -> Job:
        return _PolledJob(call, submitted, self)


@dataclass
class _PolledJob(Job):
    kind: Polled

    def describe(self) -> Json:
        reply = self._ask(self.kind.describe, **self._identity())
        return reply[self.kind.within] if self.kind.within else reply

    def succeeded(self, description: Json) -> bool | None:
        status = _at(description, self.kind.status)
        ended = status in self.kind.successes + self.kind.failures
        return status in self.kind.successes if ended else None

    def stop(self) -> None:
        if self.kind.stop:
            self._ask(self.kind.stop, **self._identity())

    def _identity(self) -> dict[str, Json]:
        return {name: _at(self.submitted, member) for name, member in self.kind.identity.items()}


def _at(value: Json, path: str) -> Json:
    return reduce(child, path.split("."), value)


class EmrCluster(_PolledJob):
    def describe(self) -> Json:
        return super().describe() | self._identity()

    def stop(self) -> None:
        self._ask("terminateJobFlows", JobFlowIds=[self.submitted["ClusterId"]])


class EmrStep(_PolledJob):
    def stop(self) -> None:
        cluster, step = self.submitted["ClusterId"], self.submitted["StepId"]
        self._ask("cancelSteps", ClusterId=cluster, StepIds=[step])


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _sagemaker(job: str) -> Polled:
    ends = ("Completed",), ("Failed", "Stopped")
    return Polled(f"describe{job}", _same(f"{job}Name"), f"{job}Status", *ends, f"stop{job}")


def _application(success: str, *failures: str) -> Polled:
    identity = _same("ApplicationId")
    return Polled("getApplication", identity, "State", (success,), failures, within="Application")


def _serverless_run(successes: tuple[str, ...], *failures: str, stop: str = "") -> Polled:
    identity = _same("ApplicationId", "JobRunId")
    return Polled("getJobRun", identity, "State", successes, failures, stop, "JobRun")


def _cluster(success: str, *failures: str) -> Polled:
    ends = (success,), (*failures, "TERMINATED_WITH_ERRORS")
    return Polled("describeCluster", _same("ClusterId"), "Cluster.Status.State", *ends)


_STEP = Polled(
    "describeStep",
    _same("ClusterId", "StepId"),
    "Step.Status.State",
    ("COMPLETED",),
    ("FAILED", "CANCELLED", "INTERRUPTED"),
)

JobKind: TypeAlias = Callable[[Call, Json], Job]

JOBS: dict[str, JobKind] = {
    "athena:startQueryExecution": Polled(
        "getQueryExecution",
        _same("QueryExecutionId"),
        "QueryExecution.Status.State",
        ("SUCCEEDED",),
        ("FAILED", "CANCELLED"),
        "stopQueryExecution",
    ),
    "batch:submitJob": BatchJob,
    "bedrock:createModelCustomizationJob": Polled(
        "getModelCustomizationJob",
        {"JobIdentifier": "JobArn"},
        "Status",
        ("Completed",),
        ("Failed", "Stopped"),
        "stopModelCustomizationJob",
    ),
    "codebuild:startBuild": CodeBuildBuild,
    "codebuild:startBuildBatch": CodeBuildBatch,
    "databrew:startJobRun": Polled(
        "describeJobRun",
        _same("Name", "RunId"),
        "State",
        ("SUCCEEDED",),
        ("FAILED", "STOPPED", "TIMEOUT"),
        "stopJobRun",
    ),
    "ecs:runTask": EcsTask,
    "elasticmapreduce:addStep": partial(EmrStep, kind=_STEP),
    "elasticmapreduce:createCluster": partial(EmrCluster, kind=_cluster("WAITING", "TERMINATED")),
    "elasticmapreduce:terminateCluster": _cluster("TERMINATED"),
    "emr-containers:deleteVirtualCluster": Polled(
        "describeVirtualCluster",
        _same("Id"),
        "State",
        ("TERMINATED",),
        ("ARRESTED",),
        within="VirtualCluster",
    ),
    "emr-containers:startJobRun": Polled(
        "describeJobRun",
        _same("Id", "VirtualClusterId"),
        "State",
        ("COMPLETED",),
        ("FAILED", "CANCELLED"),
        "cancelJobRun",
        "JobRun",
    ),
    "emr-serverless:cancelJobRun": _serverless_run(("CANCELLED", "SUCCESS", "FAILED")),
    "emr-serverless:createApplication": _application("CREATED", "TERMINATED"),
    "emr-serverless:deleteApplication": _application("TERMINATED"),
    "emr-serverless:startApplication": _application("STARTED", "TERMINATED"),
    "emr-serverless:startJobRun": _serverless_run(
        ("SUCCESS",), "FAILED", "CANCELLED", stop="cancelJobRun"
    ),
    "emr-serverless:stopApplication": _application("STOPPED", "TERMINATED"),
    "glue:startJobRun": GlueJobRun,
    "mediaconvert:createJob": Polled(
        "getJob", {"Id": "Job.Id"}, "Job.Status", ("COMPLETE",), ("ERROR", "CANCELED"), "cancelJob"
    ),
    "sagemaker:createHyperParameterTuningJob": _sagemaker("HyperParameterTuningJob"),
    "sagemaker:createLabelingJob": _sagemaker("LabelingJob"),
    "sagemaker:createProcessingJob": _sagemaker("ProcessingJob"),
    "sagemaker:createTrainingJob": _sagemaker("TrainingJob"),
    "sagemaker:createTransformJob": _sagemaker("TransformJob"),
}


def naming_parameters(kind: JobKind) -> list[str]:
    """The parameters of a start that identify its job, since the reply may not repeat them."""
    polled = kind.keywords["kind"] if isinstance(kind, partial) else kind
    return list(polled.identity.values()) if isinstance(polled, Polled) else []
