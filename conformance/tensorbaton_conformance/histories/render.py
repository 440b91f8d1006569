"""A history as plain text: one column per thread, with time running down."""

from .record import History, Operation, Raised


def render(history: History) -> str:
    """A call and its result share a line if nothing happened between them; `|` marks a call under way."""
    if not history:
        return ""
    threads = sorted({operation.thread for operation in history})
    starts = [(operation.start, operation) for operation in history]
    ends = [(operation.end, operation) for operation in history if operation.end is not None]
    rows: list[dict[str, str]] = []
    running: list[Operation] = []
    previous = None
    for tick, operation in sorted(starts + ends, key=lambda event: event[0]):
        under_way = {other.thread: "|" for other in running}
        if tick == operation.start:
            rows.append(under_way | {operation.thread: _call(operation)})
            running.append(operation)
        else:
            running = [other for other in running if other is not operation]
            if previous is operation:
                rows[-1][operation.thread] += f" {_result(operation)}"
            else:
                rows.append(under_way | {operation.thread: _result(operation)})
        previous = operation
    if running:
        rows.append({operation.thread: "(has not returned)" for operation in running})
    widths = {thread: max(len(thread), *(len(row.get(thread, "")) for row in rows)) for thread in threads}
    heading = [{thread: thread for thread in threads}, {thread: "-" * widths[thread] for thread in threads}]
    return "\n".join(
        "   ".join(row.get(thread, "").ljust(widths[thread]) for thread in threads).rstrip()
        for row in heading + rows
    )


def _call(operation: Operation) -> str:
    return f"{operation.name}({', '.join(map(repr, operation.args))})"


def _result(operation: Operation) -> str:
    if operation.result is None:
        return "-> done"
    return repr(operation.result) if isinstance(operation.result, Raised) else f"-> {operation.result!r}"
