"""Every role and a sandbox, on an installation that a module's tests share."""

from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

from tests.support.api import CONFIGS, api_of
from tests.support.kafka import Kafka
from tests.support.processes import Roles
from tests.support.stack import fresh_installation, sandbox_in_thread, settings_from, variables


@contextmanager
def every_role(stack, logs, **chosen):
    """It has no polling config. `front` is the process of the API and the projector."""
    with ExitStack() as opened:
        env = opened.enter_context(fresh_installation(stack)) | variables(api_port=0, **chosen)
        settings = settings_from(env)
        sandbox = opened.enter_context(sandbox_in_thread())
        kafka = opened.enter_context(closing(Kafka(settings)))

        def start(*roles):
            return opened.enter_context(closing(Roles(roles, env | sandbox.env, logs / roles[0])))

        front, workers = start("api", "projector"), start("cards", "gateway")
        api = api_of(front, env)
        workers.wait_ready()
        for config in api.get(CONFIGS).data["items"]:
            api.delete(f"{CONFIGS}/{config['id']}").expect(200)
        yield SimpleNamespace(api=api, sandbox=sandbox, kafka=kafka, settings=settings, front=front)
