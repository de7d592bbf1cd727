"""The table that docs/performance.md holds. Each benchmark prints its own rows of it."""


def row(figure, ours, beside="", ratio="", aim=""):
    print(f"| {figure} | {ours} | {beside} | {ratio} | {aim} |", flush=True)


def part(title):
    row(f"**{title}**", "")


if __name__ == "__main__":
    row("Figure", "stepscope", "Beside", "Ratio", "Aim")
    print("|---" * 5 + "|")
