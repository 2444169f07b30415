"""The soak's own account of which steps have finished, and which of them a fault has hit."""

from ipubuild.engine.encoding import digest
from ipubuild.engine.history.log import read_events, run_ids
from ipubuild.engine.history.runs import History
from ipubuild.engine.store.objects import object_path


class Ledger:
    def __init__(self, cache):
        self.cache = cache
        self.harmed = set()
        """Objects that a fault or a collection took, and that nothing has made again."""
        self._finished = {}
        """By key: the step's record and outputs."""
        self._seen = set()

    def forget(self, events):
        """These records of the log were hit."""
        for event in events:
            if event["event"] == "ran":
                self._finished.pop(event["key"], None)

    def audit(self):
        """Fail if a run since the last audit executed a finished step that no fault had hit. Counts the others."""
        fresh = sorted(set(run_ids(self.cache)) - self._seen)
        self._seen.update(fresh)
        events = [event for run_id in fresh for event in read_events(self.cache, run_id)]
        self.harmed.update(name for it in events if it["event"] == "collected" for name in it["objects"])
        ran = [it for it in events if it["event"] == "ran"]
        reruns = [it for it in ran if it["key"] in self._finished]
        for event in reruns:
            assert self._finished[event["key"]] & self.harmed, f"a finished step ran again: {event}"
        history = ran and History(self.cache)
        for event in ran:
            record = history.record(event["record"])
            self._finished[event["key"]] = {event["record"], *(record.outputs if record else ())}
        self.harmed = {name for name in self.harmed if not self._is_intact(name)}
        return len(reruns)

    def _is_intact(self, name):
        path = self.cache / object_path(name)
        return path.exists() and digest(path.read_bytes()) == name
