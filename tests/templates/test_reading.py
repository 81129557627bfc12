"""What a template means: its values, its stand-ins, its stacks, and its mistakes."""

import json
import zipfile
from pathlib import Path
from textwrap import dedent, indent

import pytest

from stepwell.files import FileError
from stepwell.project import Settings
from stepwell.project.checking import check_project
from stepwell.project.reading import read_project
from tests.templates.helpers import SHOP, command, write

HERE = "us-east-1:000000000000"
DONE = "{StartAt: A, States: {A: {Type: Succeed}}}"
CONTEXT = """
Parameters:
  Stage: {Type: String, Default: dev, AllowedValues: [dev, prod]}
  Size: {Type: Number, Default: 3}
  Zones: {Type: CommaDelimitedList, Default: "a, b"}
  Account: {Type: String, Default: 012345678901}
  Saved: {Type: "AWS::SSM::Parameter::Value<String>", Default: /app/topic-arn}
  Unused: {Type: String}
Mappings:
  Sizes: {dev: {Count: 1}, prod: {Count: 9}}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  IsSmall: !And [!Not [!Condition IsProd], !Or [!Equals [!Ref Size, 3], !Condition IsProd]]
Resources:
  Table: {Type: AWS::DynamoDB::Table}
  Named: {Type: AWS::Serverless::SimpleTable, Properties: {TableName: !Sub "t-${Stage}"}}
  Queue: {Type: AWS::SQS::Queue, Properties: {FifoQueue: yes}}
  Topic: {Type: AWS::SNS::Topic}
  MyBucket: {Type: AWS::S3::Bucket}
  Stream: {Type: AWS::Kinesis::Stream}
  Setting: {Type: AWS::SSM::Parameter, Properties: {Value: on-call}}
  Made: {Type: Custom::Thing}
  Work: {Type: AWS::StepFunctions::Activity, Properties: {Name: work}}
  Fn:
    Type: AWS::Serverless::Function
    Properties: {Runtime: python3.13, InlineCode: pass, AutoPublishAlias: live}
  Loop: {Type: AWS::SQS::Queue, Properties: {QueueName: !GetAtt Loop.QueueName}}
"""


@pytest.fixture
def read(tmp_path):
    def read(text, purpose="run", files=None, **settings):
        write(tmp_path, {"template.yaml": dedent(text), **(files or {})})
        return read_project([tmp_path / "template.yaml"], Settings(**settings), purpose)

    return read


def returning(expression):
    return CONTEXT + indent(
        "Machine:\n  Type: AWS::Serverless::StateMachine\n  Properties:\n    Definition:\n"
        f"      StartAt: A\n      States: {{A: {{Type: Pass, End: true, Result: [{expression}]}}}}",
        "  ",
    )


def result_of(project, at=0):
    return json.loads(project.machines[at].file.text)["States"]["A"]["Result"]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("!Ref Size", "3"),
        ("!Ref Account", "012345678901"),
        ("!Join ['+', !Ref Zones]", "a+b"),
        ("!Select [1, !Split [':', 'x:y']]", "y"),
        ("!Select [0, [!Ref Stage, !Ref Unused]]", "dev"),
        ("!Sub ['${A}-${ Stage }-${!B}', {A: !Ref Size}]", "3-dev-${B}"),
        ("!FindInMap [Sizes, !Ref Stage, Count]", 1),
        ("!FindInMap [Sizes, other, Count, {DefaultValue: 5}]", 5),
        ("!If [IsSmall, small, !Ref Unused]", "small"),
        ("{a: !Ref 'AWS::NoValue', b: [!If [IsProd, 1, !Ref 'AWS::NoValue']]}", {"b": []}),
        ("!Base64 hi", "aGk="),
        ("!Select [1, !Cidr [10.0.0.0/16, 2, 8]]", "10.0.1.0/24"),
        ("!Select [0, !GetAZs '']", "us-east-1a"),
        ("{'Fn::Length': !Ref Zones}", 2),
        ("{'Fn::ToJsonString': {a: !Ref Stage}}", '{"a":"dev"}'),
        ("{'Fn::ForEach::L': [Z, !Ref Zones, {'k${Z}': !Ref Z}]}", {"ka": "a", "kb": "b"}),
        (
            "!Sub '${AWS::Partition} ${AWS::URLSuffix} ${AWS::Region}'",
            "aws amazonaws.com us-east-1",
        ),
        ("!Ref Table", "Table"),
        ("!GetAtt Named.Arn", f"arn:aws:dynamodb:{HERE}:table/t-dev"),
        ("!Ref Queue", "https://sqs.us-east-1.amazonaws.com/000000000000/Queue.fifo"),
        ("!GetAtt [Topic, TopicArn]", f"arn:aws:sns:{HERE}:Topic"),
        ("!GetAtt MyBucket.Arn", "arn:aws:s3:::mybucket"),
        ("!GetAtt Stream.Arn", f"arn:aws:kinesis:{HERE}:stream/Stream"),
        ("!GetAtt Setting.Value", "on-call"),
        ("!GetAtt Made.Url", "https://Made-Url.invalid"),
        ("!Ref Work", f"arn:aws:states:{HERE}:activity:work"),
        ("!Ref Fn.Alias", f"arn:aws:lambda:{HERE}:function:Fn:live"),
        ("!GetAtt FnRole.Arn", "arn:aws:iam::000000000000:role/FnRole"),
        ("!GetAtt Machine.Name", "Machine"),
        ("!Ref Saved", f"arn:aws:sns:{HERE}:app-topic-arn"),
        ("'{{resolve:ssm:/app/name}}'", "app-name"),
        ("!Select [2, !Split [',', !ImportValue subnets]]", "subnets-2"),
    ],
)
def test_values(read, expression, value):
    assert result_of(read(returning(expression))) == [value]


@pytest.mark.parametrize(
    ("given", "expression", "value"),
    [
        ({"Named": "real"}, "!Ref Named", "real"),
        ({"Table": "arn:aws:dynamodb:eu-west-1:1:table/real"}, "!Ref Table", "real"),
        (
            {"Queue": "http://moto/1/real"},
            "!Sub '${Queue} ${Queue.QueueName}'",
            "http://moto/1/real real",
        ),
        (
            {"Queue": "arn:aws:sqs:eu-west-1:1:q"},
            "!Ref Queue",
            "https://sqs.eu-west-1.amazonaws.com/1/q",
        ),
        ({"Made.Url": "x"}, "!GetAtt Made.Url", "x"),
        ({"Fn": "arn:aws:lambda:r:1:function:real"}, "!Ref Fn", "real"),
        ({"shared": "x"}, "!ImportValue shared", "x"),
        ({"/app/name": "x"}, "'{{resolve:ssm:/app/name}}'", "x"),
    ],
)
def test_resources_that_are_given(read, given, expression, value):
    project = read(returning(expression), resources=given)
    assert result_of(project) == [value]
    assert bool(project.functions) == ("Fn" not in given)


@pytest.mark.parametrize(
    ("expression", "settings", "complaint"),
    [
        ("!Ref Nothing", {}, r"template.yaml:\d+:\d+: error: Machine: there is no resource"),
        ("!Ref Loop", {}, "depends on itself"),
        ("!Select [5, [a]]", {}, "no item 5"),
        ("!Join a", {}, "Fn::Join cannot take"),
        ("!Rain::Env HOME", {}, "not a function"),
        ("!If [Unknown, a, b]", {}, "no condition Unknown"),
        ("!FindInMap [Sizes, !Ref 'AWS::Region', Count]", {}, "--parameter AWS::Region="),
        ("!FindInMap [Sizes, !Ref Unused, Count]", {}, "Pass --parameter Unused=VALUE"),
        ("1", {"parameters": {"Stage": "test"}}, "must be one of dev, prod"),
        ("1", {"parameters": {"Size": "big"}}, "must be a number"),
        ("1", {"parameters": {"Stag": "dev"}}, "no template here has such a parameter"),
        ("1", {"resources": {"Tabel": "t"}}, "no template here has such a resource"),
    ],
)
def test_mistakes_are_named(read, expression, settings, complaint):
    with pytest.raises(FileError, match=complaint):
        read(returning(expression), **settings)


def test_a_command_needs_only_the_parameters_that_it_uses(read):
    template = f"""
    Parameters: {{Name: {{Type: String}}, Key: {{Type: String}}, Role: {{Type: String}}}}
    Resources:
      M:
        Type: AWS::Serverless::StateMachine
        Properties:
          Role: !Ref Role
          Tags: {{owner: !Ref Role}}
          Definition: {{Comment: !Ref Name, StartAt: A, States: {{A: {{Type: Succeed}}}}}}
      F:
        Type: AWS::Serverless::Function
        Properties: {{Layers: [!Ref Role], Environment: {{Variables: {{KEY: !Ref Key}}}}}}
      Other: {{Type: AWS::Serverless::StateMachine, Properties: {{Definition: {DONE}}}}}
    """
    for purpose, needed in {"run": "Name Key", "deploy": "Name", "serve": "Key"}.items():
        with pytest.raises(FileError) as raised:
            read(template, purpose)
        assert [
            n for n in ("Name", "Key", "Role") if f"{n}=VALUE" in str(raised.value)
        ] == needed.split()
    assert len(read(template, "draw").machines) == 2
    assert read(template, "deploy", parameters={"Name": "n"}).machines[0].tags == {}


def test_references_that_double_at_each_level_are_refused(read):
    queues = {
        f"Q{n}": {
            "Type": "AWS::SQS::Queue",
            "Properties": {"QueueName": {"Fn::Sub": f"${{Q{n + 1}}}" * 9}},
        }
        for n in range(12)
    }
    machine = {"Type": "AWS::Serverless::StateMachine", "Properties": {"Definition": {"Ref": "Q0"}}}
    with pytest.raises(FileError, match="too large"):
        read(json.dumps({"Resources": queues | {"Q12": {"Type": "AWS::SQS::Queue"}, "M": machine}}))


def test_every_form_of_definition(read):
    states = '{"StartAt": "A", "States": {"A": {"Type": "Pass", "End": true, "Result": %s}}}'
    project = read(
        f"""
        Resources:
          Raw:
            Type: AWS::Serverless::StateMachine
            Properties:
              DefinitionUri: ./raw.json
              DefinitionSubstitutions: &values {{N: 2, List: !Join ['","', [a, b]], Id: "007"}}
          Yaml:
            Type: AWS::StepFunctions::StateMachine
            Properties: {{DefinitionS3Location: m.yaml, DefinitionSubstitutions: *values}}
          Text:
            Type: AWS::StepFunctions::StateMachine
            Properties:
              StateMachineType: EXPRESS
              Tags: [{{Key: a, Value: 1}}]
              LoggingConfiguration: {{Level: ALL}}
              DefinitionSubstitutions: *values
              DefinitionString: !Sub '{states % '["${AWS::Region}", ${!N}]'}'
          Included:
            Type: AWS::Serverless::StateMachine
            Properties:
              Definition: {{"Fn::Transform": {{Name: "AWS::Include", Parameters: {{Location: i.json}}}}}}
          Remote: {{Type: AWS::Serverless::StateMachine, Properties: {{DefinitionUri: "s3://b/k"}}}}
          Version: {{Type: AWS::StepFunctions::StateMachineVersion, Properties: {{StateMachineArn: !Ref Text}}}}
          Live:
            Type: AWS::StepFunctions::StateMachineAlias
            Properties: {{RoutingConfiguration: [{{StateMachineVersionArn: !Ref Version, Weight: 100}}]}}
        """,
        files={
            "raw.json": states % '[${N}, "${List}", "${HOME}",]',
            "m.yaml": "StartAt: A\nStates:\n A:\n  Type: Pass\n  End: true\n  Result:\n  - ${N}\n  - ${Id}\n  - no",
            "i.json": states % '{"Ref": "AWS::Region"}',
        },
    )
    results = [[2, "a", "b", "${HOME}"], [2, "007", "no"], ["us-east-1", 2], "us-east-1"]
    assert [result_of(project, at) for at in range(4)] == results
    assert check_project(project) == []
    text = project.machines[2]
    assert (text.type, text.tags, text.aliases) == ("EXPRESS", {"a": "1"}, ("Live",))
    assert text.configuration["loggingConfiguration"]["level"] == "ALL"
    assert {note.name for note in project.notes} == {"Remote", "${HOME}"}


def test_nested_stacks_pass_values_and_keep_their_names_apart(read):
    child = returning("!Ref Stage").replace("Default: dev, ", "")
    project = read(
        returning("!GetAtt One.Outputs.Arn, !ImportValue prod-machine")
        + """
  One: {Type: AWS::Serverless::Application, Properties: {Location: in/t.yaml, Parameters: {Stage: prod}}}
  Two: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: in/t.yaml, Parameters: {Stage: !Ref Stage}}}
  Far: {Type: AWS::Serverless::Application, Properties: {Location: {ApplicationId: x}}}
""",
        files={
            "in/t.yaml": child.replace("{Name: work}", "{}")
            + "\nOutputs: {Arn: {Value: !Ref Machine, Export: {Name: !Sub '${Stage}-machine'}}}"
        },
    )
    assert [each.name for each in project.machines] == ["Machine", "One-Machine", "Two-Machine"]
    assert result_of(project) == [f"arn:aws:states:{HERE}:stateMachine:One-Machine"] * 2
    assert [result_of(project, 1), result_of(project, 2)] == [["prod"], ["dev"]]
    assert "Far" in [note.name for note in project.notes]


def test_samconfig_gives_what_the_command_line_does_not(read):
    saved = '[default.deploy.parameters]\nstack_name = "shop"\nparameter_overrides = "Stage=\\"prod\\" Size=4"'
    template = returning("!Sub '${AWS::StackName} ${Stage} ${Size}'")
    project = read(template, files={"samconfig.toml": saved}, parameters={"Size": "5"})
    assert result_of(project) == ["shop prod 5"]


@pytest.mark.parametrize(
    ("overrides", "values"),
    [
        (r"Stage=O'Brien Size=D'Arcy", ["O'Brien", "D'Arcy"]),
        (r'Stage=^\d+$ Size="a \"b\" c"', [r"^\d+$", 'a "b" c']),
        (r"ParameterKey=Stage,ParameterValue='a b' Size=a\ b=c", ["a b", "a b=c"]),
        ("file://values/prod.yaml", ["prod", "7"]),
        (["file://values/all.toml", "Size=8"], ["shared", "8"]),
        (["file://values/list.json"], ["listed", "3"]),
    ],
)
def test_samconfig_overrides_in_each_form(read, overrides, values):
    files = {
        "samconfig.toml": f"[default.deploy.parameters]\nparameter_overrides = {json.dumps(overrides)}",
        "values/prod.yaml": "Stage: prod\n$include: file://all.toml",
        "values/all.toml": 'Stage = "shared"\nSize = 7',
        "values/list.json": '[{"ParameterKey": "Stage", "ParameterValue": "listed"}]',
    }
    assert result_of(read(returning("!Ref Stage, !Ref Size"), files=files)) == values


@pytest.mark.parametrize(
    ("name", "complaint"), [("loop", "includes itself"), ("gone", "gone.yaml")]
)
def test_a_bad_file_of_overrides_is_named(read, name, complaint):
    saved = f'[default.deploy.parameters]\nparameter_overrides = "file://{name}.yaml"'
    files = {"samconfig.toml": saved, "loop.yaml": "- file://loop.yaml"}
    with pytest.raises(FileError, match=complaint):
        read(returning("!Ref Stage"), files=files)


def test_functions_find_their_code(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("app.py", "zipped")
    project = read(
        """
        Globals:
          Function: {Runtime: python3.13, CodeUri: src, Layers: [!Ref Shared], Environment: {Variables: {A: 1, B: 1}}}
        Resources:
          Shared: {Type: AWS::Serverless::LayerVersion, Properties: {ContentUri: layer}}
          Built:
            Type: AWS::Serverless::Function
            Properties: {Environment: {Variables: {B: true}}, Layers: ["arn:aws:lambda:r:1:layer:Far:1"]}
          Go: {Type: AWS::Serverless::Function, Properties: {Runtime: provided.al2, Timeout: "9"}}
          Zip: {Type: AWS::Serverless::Function, Properties: {CodeUri: code.zip}}
          Inline: {Type: AWS::Lambda::Function, Properties: {Runtime: nodejs20.x, Code: {ZipFile: text}}}
          Remote: {Type: AWS::Lambda::Function, Properties: {Code: {S3Bucket: b, S3Key: k}}}
          Image: {Type: AWS::Serverless::Function, Properties: {PackageType: Image}}
        """,
        files={".aws-sam/build/Built/lib.py": "", ".aws-sam/build/Go/bootstrap": "#!"},
    )
    built, go, zipped, inline = project.functions
    assert (built.folder, built.layers) == (f"{tmp_path}/src", (f"{tmp_path}/layer",))
    assert (built.environment["A"], built.environment["B"], built.timeout) == ("1", "true", 3)
    assert built.environment["PYTHONPATH"].endswith(".aws-sam/build/Built")
    assert (go.folder, go.timeout) == (f"{tmp_path}/.aws-sam/build/Go", 9)
    assert Path(zipped.folder, "app.py").read_text() == "zipped"
    assert Path(inline.folder, "index.js").read_text() == "text"
    assert {note.name for note in project.notes} == {"Far", "Remote", "Image"}


def test_a_function_may_ignore_globals(read):
    project = read(
        """
        Globals:
          Function: {Timeout: 30, Environment: {Variables: {STAGE: prod}}}
        Resources:
          Some: {Type: AWS::Serverless::Function, IgnoreGlobals: [Environment]}
          All: {Type: AWS::Serverless::Function, IgnoreGlobals: "*"}
          Neither: {Type: AWS::Serverless::Function}
        """
    )
    found = [(each.timeout, each.environment.get("STAGE")) for each in project.functions]
    assert found == [(30, None), (3, None), (30, "prod")]


def test_a_function_is_in_utc_unless_its_template_says_otherwise(read):
    project = read(
        """
        Resources:
          Plain: {Type: AWS::Serverless::Function}
          Local: {Type: AWS::Serverless::Function, Properties: {Environment: {Variables: {TZ: Japan}}}}
        """
    )
    assert [each.environment["TZ"] for each in project.functions] == ["UTC", "Japan"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_template_saved_on_windows_means_the_same(read, tmp_path, encoding):
    clean = read(text := returning("!Ref Table"))
    (tmp_path / "template.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert result_of(read_project([tmp_path], Settings(), "run")) == result_of(clean)


def test_validate_points_into_the_template_and_checks_schedules(tmp_path):
    text = (SHOP / "template.yaml").read_text().replace("machines/", f"{SHOP}/machines/")
    broken = text.replace("Next: Stamp", "Next: Nowhere").replace("rate(1 hour)", "rate(often)")
    said = command("validate", write(tmp_path, {"template.yaml": broken}), status=2)
    line = text[: text.index("Next: Stamp")].count("\n") + 1
    assert f"template.yaml:{line}:" in said
    assert "AuditHourly: Invalid Schedule Expression" in said


def test_validate_and_graph_take_a_template():
    rows = [line.split()[:3] for line in command("validate", SHOP).splitlines()]
    assert ["stand-in", "queue", "Parcels"] in rows
    assert ["valid", "rule", "AuditOrdered"] in rows
    assert "Announce" in command("graph", SHOP / "template.yaml")
    assert "Stamp" in command("graph", SHOP / "template.yaml", "--machine", "shipping-test")


def test_a_folder_leaves_to_its_template_the_definitions_that_it_names(tmp_path):
    template = """
        Resources:
          Orders:
            Type: AWS::Serverless::StateMachine
            Properties: {DefinitionUri: ./%s, DefinitionSubstitutions: {First: A}}
        """
    own = "StartAt: ${First}\nStates: {A: {Type: Succeed}}"

    def names(uri, **settings):
        files = {"template.yaml": dedent(template % uri), "a.asl.yaml": own, "b.asl.yaml": DONE}
        project = read_project([write(tmp_path, files)], Settings(**settings), "deploy")
        return [machine.name for machine in project.machines]

    assert names("a.asl.yaml") == ["Orders", "b"]
    assert names("other/a.asl.yaml", substitutions={"First": "A"}) == ["a", "b"]


def test_paths_in_another_case_and_a_space_in_a_schedule(read):
    template = """
        Resources:
          Orders:
            Type: AWS::Serverless::StateMachine
            Properties:
              DefinitionUri: Flows/Orders.yaml
              Events: {Daily: {Type: Schedule, Properties: {Schedule: rate (1 day)}}}
        """
    project = read(template, files={"flows/orders.yaml": DONE})
    assert (len(project.machines), len(project.triggers), check_project(project)) == (1, 1, [])


def test_a_saved_key_of_parameter_store_is_not_its_value(read):
    files = {"samconfig.toml": '[default.deploy.parameters]\nparameter_overrides = "Saved=/a/b"'}
    project = read(returning("!Ref Saved"), files=files)
    assert result_of(project) == ["a-b"]
    assert any("--parameter Saved=VALUE" in note.detail for note in project.notes)
    assert result_of(read(returning("!Ref Saved"), parameters={"Saved": "/c"})) == ["/c"]


def test_an_esbuild_handler_is_found_at_its_entry_point(read):
    template = """
        Resources:
          Pay:
            Type: AWS::Serverless::Function
            Properties: {Runtime: nodejs22.x, Handler: pay.handler}
            Metadata: {BuildMethod: esbuild, BuildProperties: {EntryPoints: [src/api/pay.ts]}}
        """
    assert (
        read(template, files={"src/api/pay.ts": ""}).functions[0].handler == "src/api/pay.handler"
    )
    built = read(template, files={".aws-sam/build/Pay/pay.js": ""})
    assert built.functions[0].handler == "pay.handler"


def test_a_service_may_have_its_former_name(read):
    resource = "'arn:aws:states:::aws-sdk:cloudwatchevents:listRules'"
    task = f"Type: Task, Resource: {resource}, Parameters: {{}}, End: true"
    template = returning("1").replace("Type: Pass, End: true, Result: [1]", task)
    assert "listRules" in template
    assert check_project(read(template)) == []
