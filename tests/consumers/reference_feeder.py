"""The windowed feeders in the plainest terms, to hold the engine against."""

import heapq
from dataclasses import dataclass, field


@dataclass(eq=False)
class Record:
    id: int
    deps: list
    children: list = field(default_factory=list)


class Stop(Exception):
    pass


class Reference:
    def __init__(self, nodes, window, batch):
        self.unread = [Record(each.id, list(each.data_deps)) for each in nodes]
        self.window, self.batch = window, batch
        self.resident, self.queue, self.marked, self.unresolved = {}, [], set(), []
        self.saw_end = False

    def enqueue(self, id):
        heapq.heappush(self.queue, id)
        self.marked.add(id)

    def resolve(self, pairs):
        for child, parent in pairs:
            if parent not in self.resident:
                self.unresolved.append((child, parent))
            elif child not in self.resident[parent].children:
                self.resident[parent].children.append(child)

    def read(self):
        self.saw_end = not self.unread
        if self.unread:
            record = self.unread.pop(0)
            self.resolve([(record, parent) for parent in record.deps])
            self.resident[record.id] = record

    def fill(self):
        count = 0
        while True:
            for _ in range(self.window if self.batch else 1):
                self.read()
                count += 1
            pairs, self.unresolved = self.unresolved, []
            self.resolve(pairs)
            if self.batch and self.unresolved and self.saw_end:
                raise Stop("refused")
            if self.saw_end or (count >= self.window and not self.unresolved):
                break
        for id, record in self.resident.items():
            if id not in self.marked and not record.deps:
                self.enqueue(id)

    def take(self):
        self.marked.discard(self.queue[0])
        return heapq.heappop(self.queue)

    def free(self, id):
        if id not in self.resident:
            raise Stop("crashed")
        for child in self.resident[id].children:
            if id in child.deps:
                child.deps.remove(id)
            if not child.deps:
                self.enqueue(child.id)

    def remove(self, id):
        self.resident.pop(id, None)
        if not self.saw_end and len(self.queue) < self.window:
            self.fill()

    def run(self, in_flight):
        issued, flying = [], []
        try:
            self.fill()
            while self.queue or flying:
                if self.queue and len(flying) < in_flight:
                    flying.append(self.take())
                    issued.append(flying[-1])
                else:
                    self.free(flying[0])
                    self.remove(flying.pop(0))
        except Stop as stop:
            return str(stop), issued
        return "stalled" if self.resident else "drained", issued
