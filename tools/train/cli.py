"""`edgesort train`."""

from edge.cli import LazyGroup

RECIPES = {
    "kernel": ("kernels:kernel", "A small, fast classifier for items on a plain belt."),
    "kernel-paper": ("kernels:kernel_paper", "The peanut paper's network and training."),
    "shellfish": ("detection.cli:shellfish", "Faster R-CNN on DenseNet-121, with Soft-NMS."),
    "shellfish-fast": ("detection.cli:shellfish_fast", "A small, fast detector."),
}

train = LazyGroup(
    "train",
    table={name: (f"{__package__}.{target}", summary) for name, (target, summary) in RECIPES.items()},
    help="Train a pack: edgesort train RECIPE DATA --out PACK.",
    subcommand_metavar="RECIPE DATA --out PACK",
)
