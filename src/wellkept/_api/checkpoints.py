"""A framework's checkpoints in a space. Integrations get this from the internal API."""

from collections.abc import Callable, Iterator, Sequence

from wellkept._api.scope import Scope
from wellkept._api.space import Space
from wellkept._base.immutable import immutable
from wellkept._engine.snapshot import Snapshot
from wellkept._engine.transaction import Transaction
from wellkept._memory import checkpoints
from wellkept._memory.checkpoints import Blob, Checkpoint, CheckpointId, Packer, PartMissing, Write


@immutable
class LoadedCheckpoint:
    """A checkpoint with its bytes."""

    place: CheckpointId
    parent: str | None
    state: Blob
    metadata: Blob
    values: dict[str, Blob]
    writes: list[tuple[Write, Blob]]


class Checkpoints(Scope):
    """Saves and loads checkpoints. `_memory/checkpoints.py` says how they are stored."""

    def __init__(self, space: Space) -> None:
        super().__init__(space._core, space._space_store)

    def put(self, checkpoint: Checkpoint, packer: Packer) -> None:
        self._store(checkpoint.place, packer, lambda tx: checkpoints.put(tx, checkpoint))

    def put_writes(self, place: CheckpointId, writes: Sequence[Write], packer: Packer) -> None:
        self._store(place, packer, lambda tx: checkpoints.put_writes(tx, place, writes))

    def get(self, place: CheckpointId) -> LoadedCheckpoint | None:
        snapshot = self._space_store.read()
        checkpoint = checkpoints.get(snapshot, place)
        return _load(snapshot, checkpoint) if checkpoint else None

    def newest_first(
        self,
        thread: str | None,
        namespace: str | None,
        before: str | None = None,
        wanted: Callable[[CheckpointId, Blob], bool] | None = None,
    ) -> Iterator[LoadedCheckpoint]:
        """Checkpoints with an id before `before`. None for the thread or the graph's namespace means all of them.

        `wanted` is a filter. It is given a checkpoint's id and metadata, before the rest is read.
        """
        snapshot = self._space_store.read()
        for checkpoint in checkpoints.newest_first(snapshot, thread, namespace, before):
            if loaded := _load(snapshot, checkpoint, wanted):
                yield loaded

    def copy(self, source: str, target: str) -> None:
        self._core.write(self._space_store, lambda tx: checkpoints.copy(tx, source, target))

    def delete(self, threads: Sequence[str]) -> None:
        self._core.write(self._space_store, lambda tx: checkpoints.delete(tx, threads), purpose="delete")

    def delete_runs(self, runs: Sequence[str]) -> None:
        self._core.write(self._space_store, lambda tx: checkpoints.delete_runs(tx, runs), purpose="delete")

    def prune(self, threads: Sequence[str]) -> None:
        self._core.write(self._space_store, lambda tx: checkpoints.prune(tx, threads), purpose="delete")

    def _store(self, place: CheckpointId, packer: Packer, put: Callable[[Transaction], None]) -> None:
        """Stores the packer's bytes, and the row that refers to them, in one commit."""

        def decide(tx: Transaction) -> None:
            checkpoints.parts_of(place.thread).store(tx, packer)
            put(tx)

        self._core.write(self._space_store, decide)


def _load(
    snapshot: Snapshot, checkpoint: Checkpoint, wanted: Callable[[CheckpointId, Blob], bool] | None = None
) -> LoadedCheckpoint | None:
    """None if the checkpoint is not wanted, or is deleted while it is being read."""
    place, parts = checkpoint.place, checkpoints.parts_of(checkpoint.place.thread)
    try:
        if wanted and not wanted(place, *parts.load(snapshot, [checkpoint.metadata])):
            return None
        writes = checkpoints.writes_after(snapshot, place)
        state, metadata, *rest = parts.load(snapshot, checkpoint.references + [each.value for each in writes])
    except PartMissing:
        if checkpoints.get(snapshot, place):
            raise
        return None
    blobs = iter(rest)
    values = {channel: next(blobs) for channel, _ in checkpoint.values}
    return LoadedCheckpoint(
        place, checkpoint.parent, state, metadata, values, [*zip(writes, blobs, strict=True)]
    )
