"""`tensorbaton sweep`."""

import typer


def sweep() -> None:
    """Remove the shared storages that killed processes left behind."""
    import tensorbaton
    from tensorbaton_ci.output.text import counted, printable

    removed = tensorbaton.sweep()
    for name in removed:
        typer.echo(printable(name))
    typer.echo(f"Removed {counted(len(removed), 'storage')}.", err=True)
