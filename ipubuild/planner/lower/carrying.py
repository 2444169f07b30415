"""An iteration ends by copying each successor into its carry. Often the successor can be made there instead."""

import dataclasses

from ipubuild.ir.buffers import Role
from ipubuild.ir.program_plan import ProgramPlan, Superstep, Task, moments
from ipubuild.planner.lower.assignment import joined


def without_copy(draft: ProgramPlan, successor: int, carry: int) -> ProgramPlan:
    """The draft with both in one buffer, if the iteration is done with the carry when it begins the successor."""
    copy = (carry, successor)
    contexts = {step.loop_context for step in draft.supersteps if _uses((*step.compute, *step.exchange), successor)}
    if len(contexts) != 1 or draft.buffers[successor].role is not Role.ACTIVATION:
        return draft
    body = moments(tuple(step for step in draft.supersteps if step.loop_context in contexts))
    first = next(moment for moment, tasks in enumerate(body) if _uses(tasks, successor))
    last = max(moment for moment, tasks in enumerate(body) if any(task.buffers == copy for task in tasks))
    readers = [task for tasks in body[first:last] + body[last + 1 :] for task in tasks if carry in task.buffers]
    in_place = [task for task in body[first] if task.buffers[0] == successor and carry in task.may_overwrite]
    if readers != in_place:
        return draft
    return _merged(draft, body[last][0], successor, carry)


def _uses(tasks: tuple[Task, ...], buffer: int) -> bool:
    return any(buffer in task.buffers for task in tasks)


def _merged(draft: ProgramPlan, copy: Task, successor: int, carry: int) -> ProgramPlan:
    def renamed(indices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(carry if index == successor else index for index in indices)

    def tasks(old: tuple[Task, ...]) -> tuple[Task, ...]:
        kept = (task for task in old if task is not copy)
        return tuple(Task(*task[:3], renamed(task.buffers), renamed(task.may_overwrite)) for task in kept)

    supersteps = [Superstep(tasks(step.compute), tasks(step.exchange), step.loop_context) for step in draft.supersteps]
    buffers = list(draft.buffers)
    buffers[carry] = joined(buffers[carry], buffers[successor])
    return dataclasses.replace(
        draft,
        supersteps=tuple(step for step in supersteps if step.compute or step.exchange),
        buffers=tuple(buffers),
        results={
            node: result._replace(buffer=carry) if result.buffer == successor else result
            for node, result in draft.results.items()
        },
    )
