"""Apache Kafka, as one process that is both broker and controller."""

import uuid
from pathlib import Path

from deploy.stack.downloads import Programs
from deploy.stack.folder import DataFolder
from deploy.stack.ports import LOOPBACK
from deploy.stack.server import Server
from deploy.stack.tether import Child

_JAVA_OPTIONS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    # zstd unpacks a library to load it, and /tmp is often mounted noexec.
    "-DZstdTempFolder=.",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)
# Under a light load, Java's optimising compiler and concurrent collector take more time than they save.
LIGHT_LOAD_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m")

_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    # Relative, because this is a list, and the data folder's name may hold a comma.
    "log.dirs": "data",
    # With no replica, the disk is the only thing that survives a power cut.
    "log.flush.interval.messages": "1",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    # After a crash, the broker cannot register until its last session has expired.
    "broker.session.timeout.ms": "3000",
    "broker.heartbeat.interval.ms": "250",
    "log.cleaner.dedupe.buffer.size": str(64 * 1024 * 1024),
    # Unchecked, compaction takes half a core for seconds at a time, and stops queue up meanwhile.
    "log.cleaner.io.max.bytes.per.second": str(64 * 1024 * 1024),
}


class Kafka(Server):
    """`properties` is read at each start, so a caller may add listeners, or join several nodes in a cluster."""

    ready_line = "Kafka Server started"
    java_options: tuple[str, ...] = _JAVA_OPTIONS

    def __init__(self, programs: Programs, folder: DataFolder, node_id: int = 1) -> None:
        super().__init__("kafka" if node_id == 1 else f"kafka-{node_id}", programs, folder)
        self.bootstrap = f"{LOOPBACK}:{self.port}"
        controller = f"{LOOPBACK}:{folder.port(f'{self.name}-controller')}"
        self.voter = f"{node_id}@{controller}"
        self._cluster_id = folder.remember("kafka-cluster-id", lambda: uuid.uuid4().hex)
        self.properties = _PROPERTIES | {
            "node.id": str(node_id),
            "controller.quorum.voters": self.voter,
            "listeners": f"PLAINTEXT://{self.bootstrap},CONTROLLER://{controller}",
            "advertised.listeners": f"PLAINTEXT://{self.bootstrap}",
        }

    def _initialise(self, home: Path) -> None:
        arguments = ("format", f"--cluster-id={self._cluster_id}", "--config")
        self._complete(self._java(home, "kafka.tools.StorageTool", *arguments))

    def _serve(self) -> Child:
        return self._java(self.home, "kafka.Kafka")

    def _java(self, home: Path, *arguments: str) -> Child:
        (home / "server.properties").write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        options = [*self.java_options, "-cp", str(self._programs.kafka_jars / "*")]
        # Java decodes file names by the locale, and in plain C it cannot open a Chinese one.
        return self._execute([self._programs.bin / "java", *options, *arguments, "server.properties"], home, "C.UTF-8")
