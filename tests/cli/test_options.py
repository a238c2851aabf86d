import typer
from typer.main import get_command

from clipdebias.cli.options import with_encoder_options


def test_a_command_gets_its_own_options_and_only_the_encoder_options_that_were_given():
    app, received = typer.Typer(), []

    @app.command()
    @with_encoder_options
    def command(options, seeds: int = 3):
        received.append((options, seeds))

    every = "--model m --pretrained p --device d --precision fast --activation gelu --no-cache"
    for arguments in "--seeds 1", every:
        get_command(app).main(arguments.split(), standalone_mode=False)
    given = {"model": "m", "pretrained": "p", "device": "d", "precision": "fast"}
    assert received == [
        ({"cache": True}, 1),
        (given | {"activation": "gelu", "cache": False}, 3),
    ]
