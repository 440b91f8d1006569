"""Short programs of calls on one object, drawn from the arguments that each method may be given."""

import ast
import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

_EXAMPLES = 40  # drawn from a Hypothesis strategy

Call: TypeAlias = tuple[str, int]  # a method, and an index into its arguments
_Call = TypeVar("_Call")


class Program(NamedTuple, Generic[_Call]):
    before: tuple[_Call, ...]
    threads: tuple[tuple[_Call, ...], ...]
    after: tuple[_Call, ...]

    @property
    def calls(self) -> list[_Call]:
        return [*self.before, *(call for thread in self.threads for call in thread), *self.after]

    def smaller(self) -> Iterator["Program[_Call]"]:
        """With one call left out."""
        parts = [self.after, self.before, *self.threads]
        for number, part in enumerate(parts):
            for index in range(len(part)):
                less = parts.copy()
                less[number] = part[:index] + part[index + 1 :]
                after, before, *threads = less
                yield Program(before, tuple(filter(None, threads)), after)


class Calls:
    def __init__(self, calls: Mapping[str, Any], seed: int) -> None:
        if not isinstance(calls, Mapping) or not calls:
            raise TypeError(
                'calls must map the names of methods to their arguments, as in {"get": [(1,), (2,)]}'
            )
        self._drawn = {name for name, given in calls.items() if hasattr(given, "example")}
        self.arguments: dict[str, list[tuple[Any, ...]]] = {
            name: _examples(given, seed) if name in self._drawn else list(given)
            for name, given in calls.items()
        }
        for name, choices in self.arguments.items():
            if not choices:
                raise ValueError(f"{name} has no arguments to be called with; [()] calls it with none")
            for choice in choices:
                if not isinstance(choice, tuple):
                    raise TypeError(
                        f"the arguments of {name} must be tuples: ({choice!r},) and not {choice!r}"
                    )

    def check_against(self, make: Callable[[], object]) -> None:
        """A misspelt call would raise in every order, and so pass."""
        instance = make()
        for name, choices in self.arguments.items():
            try:
                member = inspect.getattr_static(instance, name)
            except AttributeError:
                member = getattr(instance, name)
            if inspect.iscoroutinefunction(member):
                raise TypeError(f"{name} is async, and linearizable calls methods from threads")
            if inspect.isfunction(member):
                for choice in choices:
                    try:
                        inspect.signature(getattr(instance, name)).bind(*choice)
                    except TypeError as error:
                        raise TypeError(f"{name} cannot be called with {choice!r}: {error}") from None

    def draw(self, rng: random.Random, large: bool) -> Program[Call]:
        # Calls must meet on the same few keys to conflict.
        few = {
            name: rng.sample(range(len(choices)), min(len(choices), rng.choice((1, 3, 4, 6, 6))))
            for name, choices in self.arguments.items()
        }
        names = list(few)

        def some(least: int, most: int) -> tuple[Call, ...]:
            return tuple(
                (name, rng.choice(few[name])) for name in rng.choices(names, k=rng.randint(least, most))
            )

        threads = tuple(
            some(2, 4) if large else some(1, 2) for _ in range(rng.choice((2, 2, 3)) if large else 2)
        )
        return Program(some(0, 5), threads, some(2, 4))

    def describe(self, program: Program[Call]) -> str:
        """For a token. Hypothesis may draw other values in another process, so those that can be are spelt out."""
        drawn = {call: self.arguments[call[0]][call[1]] for call in program.calls if call[0] in self._drawn}
        return repr((tuple(program), {call: values for call, values in drawn.items() if _is_literal(values)}))

    def recall(self, description: str) -> Program[Call] | None:
        """None if the calls have changed too much."""
        parts, drawn = ast.literal_eval(description)
        program = Program(*parts)
        if any(index >= len(self.arguments.get(name, ())) for name, index in program.calls):
            return None
        for (name, index), values in drawn.items():
            self.arguments[name][index] = values
        return program


def _is_literal(value: object) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _examples(strategy: Any, seed: int) -> list[Any]:
    import hypothesis

    examples: list[Any] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: Any) -> None:
        examples.append(example)

    collect()
    return (examples * _EXAMPLES)[:_EXAMPLES]
