"""Option values that `fit` and `compare` share."""

import click


class Share(click.ParamType):
    """A fraction, written as 0.7 or 70%."""

    name = "share"

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            share = -1
        if not 0 <= share <= (10 if text.endswith("%") else 0.9999):
            self.fail(f"{value!r} is not a share. Write a percentage, as in 70%.", param, ctx)
        return share
