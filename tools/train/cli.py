"""`edgesort train`."""

from edge.cli import LazyGroup

RECIPES = {
    "kernel": ("kernel_cli:kernel", "A small, fast classifier for items on a plain belt."),
    "kernel-paper": ("kernel_cli:kernel_paper", "The peanut paper's network and training."),
    "shellfish": ("detection.cli:shellfish", "Faster R-CNN on DenseNet-121, with Soft-NMS."),
    "shellfish-fast": ("detection.cli:shellfish_fast", "A small, fast detector."),
    "banana": ("produce.cli:banana", "Stages of ripeness, on a fine-tuned backbone."),
    "banana-paper": ("produce.cli:banana_paper", "The banana paper's head on a frozen backbone."),
    "banana-compare": ("produce.cli:banana_compare", "Compare backbones by accuracy and speed."),
    "beef": ("produce.cli:beef", "Levels of marbling, and the fat."),
    "beef-paper": ("produce.cli:beef_paper", "The beef paper's four convolutions."),
    "mango": ("produce.cli:mango", "Defects on the skin, and the grades' limits."),
    "mango-rot": ("produce.cli:mango_rot", "The flesh's rot from the skin's defects."),
}

train = LazyGroup(
    "train",
    table={name: (f"{__package__}.{target}", summary) for name, (target, summary) in RECIPES.items()},
    help="Train a pack: edgesort train RECIPE DATA --out PACK.",
    subcommand_metavar="RECIPE DATA --out PACK",
)
