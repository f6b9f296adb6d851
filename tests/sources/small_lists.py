"""Write a list of three images, and read it back."""

from tests.helpers import put, samples

NAMES = ["a.jpg", "b c.jpg", "d.jpg"]


def read(text, name="list.txt", **options):
    return samples(put(f"data/{name}", text), **options)


def pairs(text, **options):
    return [(sample.key, sample.problem or sample.label) for sample in read(text, **options)]


def rows(template, header="", labels=(0, 1, 1), names=NAMES):
    return header + "".join(
        template.format(p=p, l=label, n=n) + "\n" for n, (p, label) in enumerate(zip(names, labels, strict=True))
    )
