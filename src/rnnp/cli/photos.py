"""The commands that work on a user's own photos."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rnnp.cli.photo_printing import print_answers, print_audit, print_scores, print_sorted, tallied
from rnnp.defaults import require_device_name, require_image_size
from rnnp.errors import InputError, require_count
from rnnp.images.decoding import configure_pillow
from rnnp.labels.names import parse_descriptions
from rnnp.labels.sources import require_model, require_photos, require_source
from rnnp.photos.outputs import HOLDS_LABELS, PAGE, TABLE, inputs_to_predict, reserved
from rnnp.photos.sort import sort_photos
from rnnp.util.arguments import as_share
from rnnp.util.console import say

Sources = Annotated[
    list[Path],
    typer.Argument(
        help="Folders of classes or of unlabelled photos, CSV files, feature files, and models."
    ),
]
Labelled = Annotated[
    list[Path],
    typer.Argument(help="Folders with a folder per class, CSV files, and feature files."),
]
NewModel = Annotated[Path, typer.Option("--output", "-o", help="The model's .safetensors file.")]
Model = Annotated[Path, typer.Argument(help="The file that rnnp fit wrote.")]
Backbone = Annotated[
    str | None,
    typer.Option(
        help="best, small (quicker), siglip2, a timm name, a checkpoint, or bundled (no download).",
        show_default="best",
    ),
]
Tester = Annotated[
    str | None,
    typer.Option(
        help="A tester such as rnnp, the run of a Sieve that you trained, or your module.Class.",
        show_default="sieve",
    ),
]
OwnTester = Annotated[
    str | None, typer.Option(help="The model's tester as module.Class, if it is your own.")
]
Describe = Annotated[
    list[str] | None,
    typer.Option(help='Words for a class whose name says little: "akiec=actinic keratosis".'),
]
ImageSize = Annotated[
    int | None,
    typer.Option(help="The backbone's input, in pixels. Its own, or 224 for DINOv2 or SigLIP."),
]
Device = Annotated[
    str, typer.Option(help="Where the backbone runs: auto, cpu, cuda, cuda:N or mps.")
]
Root = Annotated[
    Path | None, typer.Option(help="The folder of a table's photos, if not where the table says.")
]
PathColumn = Annotated[str | None, typer.Option(help="The name of a table's column of paths.")]
LabelColumn = Annotated[str | None, typer.Option(help="The name of a table's column of labels.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that exists.")]


def audit(
    photos: Sources,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for labels.csv and review.html.")
    ],
    review: Annotated[
        str | None,
        typer.Option(
            metavar="N",
            help="How many of the most doubtful labels to flag, such as 200 or 5%.",
            show_default="those that deserve a second look",
        ),
    ] = None,
    backbone: Backbone = None,
    tester: Tester = None,
    describe: Describe = None,
    image_size: ImageSize = None,
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the photos whose labels are probably wrong, and write a page to review them on."""
    # The options have the names of the library's keywords, so they are passed on as they are.
    arguments: dict[str, Any] = dict(locals(), describe=parse_descriptions(describe))
    prepare(photos, [output / TABLE, output / PAGE], overwrite, device, image_size)
    from rnnp.photos.audit import audit_photos

    print_audit(audit_photos(**arguments))
    say(f"Open {output / PAGE} to review them. The same list is in {output / TABLE}.")


def fit(
    photos: Sources,
    output: NewModel,
    backbone: Backbone = None,
    tester: Tester = None,
    describe: Describe = None,
    image_size: ImageSize = None,
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    pack_backbone: Annotated[
        bool,
        typer.Option(
            "--pack-backbone", help="Put the backbone in the model, for a machine with no network."
        ),
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Make a classifier from labelled photos, even if some of the labels are wrong."""
    arguments: dict[str, Any] = dict(locals(), describe=parse_descriptions(describe))
    prepare(photos, [output], overwrite, device, image_size)
    from rnnp.photos.fit import fit_photos

    model = fit_photos(**arguments)
    assert model.audit is not None
    print_audit(model.audit)
    say(f"Model: {output}")


def score(
    model: Model,
    photos: Labelled,
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    tester: OwnTester = None,
) -> None:
    """Measure a model's accuracy on labelled photos that it has not seen."""
    arguments = dict(locals())
    require_model(model)
    prepare(photos, device=device)
    from rnnp.photos.score import score_photos

    import_own(arguments.pop("tester"))
    print_scores(score_photos(**arguments))


def calibrate(
    model: Model,
    photos: Labelled,
    output: NewModel,
    max_error: Annotated[
        str, typer.Option(metavar="SHARE", help="How many of the sure answers may be wrong.")
    ] = "2%",
    device: Device = "auto",
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    tester: OwnTester = None,
    overwrite: Overwrite = False,
) -> None:
    """Promise an error rate for the sure answers, from a random sample that you have checked."""
    arguments = dict(locals())
    require_model(model)
    as_share("--max-error", max_error)
    prepare(photos, [output], overwrite, device)
    from rnnp.photos.score import calibrate_photos

    import_own(arguments.pop("tester"))
    promised = calibrate_photos(**arguments)
    print(promised.classifier.promise_)
    print(f"That holds only for {promised.encoder.noun}s like those of the sample.", flush=True)
    say(f"Model: {output}")


def predict(
    model: Model,
    paths: Annotated[
        list[Path], typer.Argument(help="Photos and folders of photos, or feature files.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file. Without it, print a table.")
    ] = None,
    review: Annotated[
        Path | None, typer.Option(help="An .html page to label them on, the least sure first.")
    ] = None,
    top_k: Annotated[int, typer.Option(help="How many classes to name per photo.")] = 1,
    device: Device = "auto",
    tester: OwnTester = None,
    overwrite: Overwrite = False,
) -> None:
    """Name the class of each new photo."""
    require_model(model)
    require_photos(paths)
    require_count("--top-k", top_k)
    prepare(device=device)
    if output and review and output.resolve() == review.resolve():
        raise InputError(f"-o and --review both name {output}: give each a file of its own.")
    with reserved([output], inputs_to_predict(model, paths), overwrite):
        from rnnp.photos.predict import predict_photos, write_answers

        import_own(tester)
        answers = predict_photos(
            model, paths, top_k=top_k, device=device, review=review, overwrite=overwrite
        )
        if output is None:
            print_answers(tallied(answers), answers.top_k)
        else:
            write_answers(output, tallied(answers), answers.top_k)
            say(f"Predictions: {output}")
    if review:
        say(f"Open {review} to review them.")


def sort(
    table: Annotated[
        list[Path], typer.Argument(help="CSV files from predict, audit or the review page.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    link: Annotated[bool, typer.Option("--link", help="Make symbolic links, not copies.")] = False,
    min_confidence: Annotated[
        float | None,
        typer.Option(
            help="Set apart the predictions of lower confidence.",
            show_default="those that are not sure",
        ),
    ] = None,
    root: Root = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
) -> None:
    """Copy photos into a folder per class, with the doubtful and the unfamiliar set apart."""
    arguments = dict(locals())
    prepare()
    print_sorted(sort_photos(**arguments))
    say(f"{'Linked' if link else 'Copied'} into {output}")


def export(
    model: Model,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .onnx file.")],
    tester: OwnTester = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as one ONNX file, which runs without rnnp or PyTorch."""
    from rnnp.photos.export.export import export_model

    import_own(tester)
    export_model(model, output, overwrite=overwrite)
    say(f"Exported {output} ({output.stat().st_size / 1e6:.1f} MB). It gives the model's answers.")


def import_own(tester: str | None) -> None:
    """Import the user's own tester, which loading a model never does by itself."""
    if tester:
        from rnnp.testers.own import import_tester

        import_tester(tester)


def prepare(
    sources: Sequence[Path] = (),
    outputs: Sequence[Path] = (),
    overwrite: bool = False,
    device: str = "auto",
    image_size: int | None = None,
) -> None:
    """Refuse bad arguments before PyTorch is imported, which is slow. The library checks again."""
    for source in sources:
        require_source(source)
    require_device_name(device)
    if image_size is not None:
        require_image_size("--image-size", image_size)
    with reserved(outputs, dict.fromkeys(sources, HOLDS_LABELS), overwrite):
        pass
    configure_pillow()
