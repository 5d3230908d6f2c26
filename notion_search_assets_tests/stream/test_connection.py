"""Brokers of their own, which these tests may kill. The main one demands TLS and a password."""

import logging
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from notion_search_assets.model.errors import SearchError
from notion_search_assets.services.account import hand_over, server_subfolder
from notion_search_assets.services.daemons import Daemon
from notion_search_assets.services.java import java_command, runtime
from notion_search_assets.services.kafka import broker_launch, revive_broker
from notion_search_assets.settings import Settings
from notion_search_assets.storage.home import Home
from notion_search_assets.stream.consumer import ChangeConsumer
from notion_search_assets.stream.lag import measure_lag
from notion_search_assets.stream.producer import Publisher, publish_records
from notion_search_assets_tests.servers import discard, own_topics
from notion_search_assets_tests.services.sockets import listening_hosts
from notion_search_assets_tests.stream.traffic import drain, pages, poll_until, with_kafka

PASSWORD = "correct-horse"
SECURITY = f"""\
ssl.keystore.location=keys.p12
ssl.keystore.password={PASSWORD}
ssl.truststore.location=keys.p12
ssl.truststore.password={PASSWORD}
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.clients.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule \
required username="ada" password="{PASSWORD}" user_ada="{PASSWORD}";
"""


def start(daemon):
    return daemon.ensure(lambda ports: broker_launch(daemon, ports, "SASL_SSL", SECURITY), ports=2)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    owner = Home(Settings(home=tmp_path_factory.mktemp("secure") / "a, hôme"))
    folder = server_subfolder(owner, "kafka")
    keytool = java_command(runtime(owner)).with_name("keytool")
    for action in (
        "-genkeypair -keyalg EC -dname CN=broker -ext SAN=ip:127.0.0.1",
        "-exportcert -rfc -file ca.pem",
    ):
        command = [keytool, *action.split(), "-keystore", "keys.p12", "-storepass", PASSWORD]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    hand_over(folder)
    yield Daemon(owner, "kafka")
    discard(owner)


@pytest.fixture
def home(daemon, tmp_path):
    client = {
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(server_subfolder(daemon.home, "kafka") / "ca.pem"),
        "sasl.mechanism": "PLAIN",
        "sasl.username": "ada",
        "sasl.password": PASSWORD,
    }
    return Home(Settings(home=tmp_path, kafka=own_topics(start(daemon).url) | {"client": client}))


def test_tls_and_sasl_work_and_the_password_is_shown_nowhere(home, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    publish_records(home, pages(3))
    assert measure_lag(home).events == 3
    assert len(drain(home)) == 3
    assert PASSWORD not in caplog.text + repr(home.settings)
    assert capfd.readouterr() == ("", "")


def test_the_broker_listens_on_loopback_only(daemon):
    assert listening_hosts(start(daemon).process.pid) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"sasl.password": "wrong-horse"}, "Invalid username or password"),
        ({"ssl.ca.location": "probe"}, "certificate verify failed"),
        ({"sasl.pasword": "wrong-horse"}, 'kafka.client is wrong.*"sasl.pasword"'),
        ({"sasl.password": "wrong-horse", "security.protocol": "wrong-horse"}, "Invalid value"),
    ],
)
def test_wrong_security_settings_fail_with_the_cause_and_no_secret(home, change, cause):
    with pytest.raises(SearchError, match=cause) as raised:
        publish_records(with_kafka(home, client=home.settings.kafka.client | change), pages(1))
    assert "horse" not in str(raised.value)


def test_a_killed_broker_keeps_its_messages_and_open_clients_go_on(daemon, home, tmp_path):
    before, during = pages(10, "before"), pages(10, "during")
    impatient_home = with_kafka(home, group="impatient")
    with (
        Publisher(home) as publisher,
        ChangeConsumer(home, patience=90) as consumer,
        ChangeConsumer(impatient_home, patience=1) as impatient,
        ThreadPoolExecutor() as threads,
    ):
        publisher._sender._connection.patience = 90
        publisher.publish(before)
        poll_until(consumer, lambda records: len(records) == 10)
        os.kill(daemon.running().process.pid, signal.SIGKILL)
        with pytest.raises(SearchError, match="does not answer"):
            poll_until(impatient, lambda _: False)
        committing = threads.submit(consumer.commit)
        publishing = threads.submit(publisher.publish, during)
        start(daemon)
        committing.result()
        assert publishing.result() == 10
        poll_until(consumer, lambda records: set(records) >= set(during), commit=True)
    assert measure_lag(home)[:4] == (0, 0, 0, 0)
    assert set(drain(with_kafka(home, group="fresh"))) == {*before, *during}


@pytest.mark.slow
def test_a_consumer_starts_the_local_broker_again_after_a_crash_but_not_after_down(tmp_path):
    home = Home(Settings(home=tmp_path))
    broker = Daemon(home, "kafka")
    try:
        publish_records(home, pages(3))
        with ChangeConsumer(home, patience=90) as consumer:
            os.kill(broker.running().process.pid, signal.SIGKILL)
            poll_until(consumer, lambda records: len(records) == 3)
        broker.running().process.stop_group(grace_seconds=0)
        assert broker.has_crashed()
        broker.stop()
        revive_broker(home)
        assert broker.running() is None
    finally:
        discard(home)
