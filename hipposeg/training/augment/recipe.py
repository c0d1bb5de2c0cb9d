"""How often each augmentation is applied, and how strongly. Every such number is here.

A `_share` is the fraction of crops that get the change. A pair is a range that is drawn from
evenly. Brightness is on the patch's scale, about 0 to 1, unless the comment says otherwise.
"""

from dataclasses import dataclass

Range = tuple[float, float]


@dataclass(frozen=True)
class Look:
    """The brightness of each tissue in one kind of scan."""

    share: float
    fluid: Range
    grey: Range
    white_to_grey: Range
    vessels_share: float = 0.0  # of these crops: bright vessels and choroid plexus in the fluid


LOOKS = {
    "t1": Look(0.16, (0.02, 0.3), (0.5, 0.65), (1.15, 1.75), vessels_share=0.5),  # with gadolinium
    "t2": Look(0.17, (0.8, 1.0), (0.25, 0.55), (0.5, 0.85)),
    "flair": Look(0.2, (0.03, 0.5), (0.65, 0.9), (0.6, 0.88), vessels_share=0.5),
    "random": Look(0.03, (0.0, 1.0), (0.3, 0.7), (0.5, 1.4), vessels_share=0.2),
}


@dataclass(frozen=True)
class Augmentation:
    """The defaults are the recipe for T1 scans alone, which `decathlon` was trained with."""

    # Pose and shape
    angle_sd_degrees: tuple[float, float, float] = (9.0, 5.0, 5.0)  # pitch, roll, yaw
    shift_sd_mm: float = 1.8
    log_stretch_sd: float = 0.07  # of each axis on its own
    log_zoom_mean: float = 0.01  # above 0, the anatomy looks smaller
    log_zoom_sd: float = 0.07
    elastic_sd_mm: float = 1.3
    blank_surround_share: float = 0.3  # the rest are surrounded by the patch's reflection
    blank_margin_mm: Range = (-3, 6)

    # Ageing and disease
    wide_horn_share: float = 0.25
    horn_width_mm: Range = (1, 5)
    shrunk_share: float = 0.2
    shrink_by: Range = (0.1, 0.45)  # the fraction of each coronal section's height that is lost
    resected_share: float = 0.06
    resection_margin_mm: tuple[int, int] = (1, 8)
    painted_fluid: Range = (0, 0.2)  # where no tissue levels were measured
    painted_fluid_noise: Range = (0, 0.05)
    wide_ventricles_share: float = 0.0
    ventricle_push_mm: Range = (0.5, 3.5)
    lesion_share: float = 0.0  # a ball in the hippocampus, which is left out of the label
    lesion_radius_mm: Range = (4, 11)
    dark_lesion: Range = (0.0, 0.8)  # times the grey matter
    bright_lesion: Range = (1.3, 2.5)
    oedema_share: float = 0.0  # a large patch of another brightness beside the hippocampus
    oedema_radius_mm: Range = (8, 20)
    oedema_brightness: Range = (0.5, 2.2)
    sclerosis_share: float = 0.0  # the hippocampus changes brightness, and keeps its label
    sclerosis_on_t1: Range = (0.8, 1.0)
    sclerosis_on_t2_and_flair: Range = (1.0, 1.45)

    # Contrast
    looks: tuple[Look, ...] = ()  # the crops that draw none keep their own tissue levels
    skull_share: float = 0.0  # of the crops: what was stripped away is filled in
    vessel_brightness: Range = (0.9, 2.2)  # times the grey matter
    curve_knots: int = 6
    log_curve_slope_sd: float = 0.9  # at most: each crop draws its own, mostly near this
    log_gamma_mean: float = -0.25  # towards the bright grey matter that the Decathlon lacks
    log_gamma_sd: float = 0.4
    log_bias_field_sd: float = 0.12
    log_gain_sd: float = 0.1  # this and the offset come after the crop is standardised
    offset_sd: float = 0.1

    # Acquisition
    large_voxels_share: float = 0.3
    large_voxel_mm: Range = (1.2, 2.3)
    log_voxel_shape_sd: float = 0.15
    large_voxel_blur: Range = (0.1, 0.6)
    blurred_share: float = 0.6  # of the other crops
    blur: Range = (-0.6, 0.5)  # below 0, it sharpens
    thick_slices_share: float = 0.0
    thick_slice_mm: Range = (2.5, 6.0)
    noise_sd: float = 0.08  # at most: each crop draws its own, mostly far lower


# By the value of `train --contrast`.
AUGMENTATIONS = {
    "t1": Augmentation(),
    "any": Augmentation(
        blank_surround_share=0.1,
        wide_ventricles_share=0.3,
        resected_share=0.05,
        lesion_share=0.06,
        oedema_share=0.08,
        sclerosis_share=0.1,
        looks=tuple(LOOKS.values()),
        skull_share=0.5,
        log_curve_slope_sd=0.6,
        log_gamma_mean=0.0,
        log_gamma_sd=0.3,
        log_bias_field_sd=0.09,
        thick_slices_share=0.1,
        noise_sd=0.055,
    ),
}
