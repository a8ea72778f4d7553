"""Takes an item a few steps a call, through the step-by-step contract."""

from collections.abc import Awaitable, Callable

from suites.stepping import Chunk, State, Stepper, StepValue

NextChunk = Callable[[State], Awaitable[Chunk | None]]


async def take_in_chunks(
    stepper: Stepper, next_chunk: NextChunk, max_steps: int
) -> tuple[list[StepValue], State]:
    """The steps that were taken, and the state that they lead to.

    That state is unfinished if `next_chunk` gave None, or if the model had not stopped after `max_steps`.
    """
    steps: list[StepValue] = []
    state = stepper.start()
    while not state.finished and state.steps_done < max_steps:
        if (chunk := await next_chunk(state)) is None:
            break
        steps += chunk.steps
        state = stepper.advance(state, chunk)
    return steps, state
