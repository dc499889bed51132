"""`edgesort train`."""

from edge.cli import LazyGroup

COMMANDS = {
    "classifier": ("commands:classifier", "Tell any product's classes apart, from a folder for each."),
    "detector": ("commands:detector", "Find and name any product's items, from labelled photos."),
    "recogniser": ("produce.cli:recogniser", "Teach a pack for belts to refuse photos of other products."),
    "kernel": ("commands:kernel", "A classifier for small items on a plain belt."),
    "kernel-paper": ("commands:kernel_paper", "The peanut paper's network and training."),
    "shellfish": ("commands:shellfish", "Faster R-CNN on DenseNet-121, with Soft-NMS."),
    "shellfish-fast": ("commands:shellfish_fast", "A small, fast detector."),
    "banana": ("commands:banana", "Stages of ripeness, from several sources of photos."),
    "banana-paper": ("commands:banana_paper", "The banana paper's head on a frozen backbone."),
    "banana-compare": ("produce.cli:banana_compare", "Compare backbones by accuracy and speed."),
    "beef": ("commands:beef", "Levels of marbling, and the fat."),
    "beef-paper": ("commands:beef_paper", "The beef paper's four convolutions."),
    "beef-fat": ("produce.cli:beef_fat", "Only the network that finds the fat."),
    "mango": ("produce.cli:mango", "Defects on the skin, and the grades' limits."),
    "mango-rot": ("produce.cli:mango_rot", "The flesh's rot from the skin's defects."),
}

train = LazyGroup(
    "train",
    table={name: (f"{__package__}.{target}", summary) for name, (target, summary) in COMMANDS.items()},
    help="Train a pack: a classifier or a detector for any product, or a product's preset.",
    subcommand_metavar="COMMAND DATA --out PACK",
)
