"""Why a photo can't be graded, whatever the product."""

from ..images import Image
from ..vision.quality import glance, is_blurred, is_dark, is_washed_out
from ..vision.segment import find_in_photo
from .grades import ReasonCode

IS_PRODUCT = 0.5  # the least sum of scores


def bad_light(photo: Image) -> ReasonCode | None:
    return "dark" if is_dark(photo) else "glare" if is_washed_out(photo) else None


def why_nothing(photo: Image) -> ReasonCode:
    """For a photo in which the model sees none of its product."""
    small = glance(photo)
    return "no_item" if not find_in_photo(small) else "blurred" if is_blurred(small) else "wrong_product"
