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
    vessels_share: float = 0.0  # of these crops: vessels and choroid plexus in the fluid
    vessels: Range = (0.9, 2.2)  # their brightness, times the grey matter
    hidden_fluid: Range = (0, 0)  # at 1, a voxel that is half fluid shows a quarter
    lining: Range = (0, 0)  # how much brighter the fluid's walls are, times the grey matter
    limbic: Range = (0, 0)  # the same, for the grey matter in and round the hippocampus


LOOKS = {
    "t1": Look(0.14, (0.02, 0.3), (0.5, 0.65), (1.15, 1.75), vessels_share=0.5),  # with gadolinium
    "t2": Look(
        0.17,
        fluid=(0.75, 1.0),
        grey=(0.25, 0.6),
        white_to_grey=(0.5, 0.88),
        vessels_share=0.4,
        vessels=(0.1, 1.3),
        hidden_fluid=(-0.7, 0.4),
        limbic=(0, 0.15),
    ),
    "flair": Look(
        0.2,
        fluid=(0.03, 0.5),
        grey=(0.55, 0.85),
        white_to_grey=(0.58, 0.92),
        vessels_share=0.5,
        vessels=(0.8, 1.6),
        hidden_fluid=(-0.6, 1.0),
        lining=(-0.4, 0.7),
        limbic=(0, 0.2),
    ),
    "random": Look(0.02, (0.0, 1.0), (0.3, 0.7), (0.5, 1.4), vessels_share=0.2),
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
    resection_margin_mm: Range = (1, 9)
    painted_fluid: Range = (0, 0.2)  # where no tissue levels were measured
    painted_fluid_noise: Range = (0, 0.05)
    wide_ventricles_share: float = 0.0
    ventricle_push_mm: Range = (0.5, 3.5)
    resized_share: float = 0.0  # a smooth warp makes the hippocampus thinner or thicker
    thinner_by_mm: Range = (-1.0, 2.0)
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
    voxel_profile: Range = (0.7, 1.3)  # how far a large voxel gathers, times its size
    blurred_share: float = 0.6  # along the axes whose voxels are not large
    blur: Range = (-0.6, 0.5)  # below 0, it sharpens
    thick_t1_share: float = 0.0
    thick_t2_and_flair_share: float = 0.0
    oblique_share: float = 0.0  # of the crops: their thick slices lie askew, as a scanner's do
    tilt_sd_degrees: float = 20.0
    thick_slice_mm: Range = (2.5, 6.0)
    noise_sd: float = 0.08  # at most: each crop draws its own, mostly far lower
    noisy_share: float = 0.0
    heavy_noise_sd: Range = (0.03, 0.12)
    moving_share: float = 0.0
    motion_mm: Range = (0.3, 1.6)  # the SD of the head's place
    outside_ghosts: Range = (0, 0.4)  # times the crop's own

    # Pairs: one anatomy scanned well and badly, whose two volumes must agree
    paired_share: float = 0.0
    same_contrast_share: float = 0.75  # of the pairs
    moving_second_share: float = 0.8
    noisy_second_share: float = 0.2
    fine_second_share: float = 0.55  # these are spared large voxels and thick slices


# By the value of `train --contrast`.
AUGMENTATIONS = {
    "t1": Augmentation(),
    "any": Augmentation(
        blank_surround_share=0.1,
        wide_ventricles_share=0.25,
        wide_horn_share=0.18,
        shrunk_share=0.3,
        shrink_by=(0.15, 0.7),  # with less, the thinnest hippocampi are drawn too large
        resized_share=0.3,
        resected_share=0.04,
        lesion_share=0.06,
        oedema_share=0.08,
        sclerosis_share=0.1,
        looks=tuple(LOOKS.values()),
        skull_share=0.5,
        log_curve_slope_sd=0.6,
        log_gamma_mean=0.0,
        log_gamma_sd=0.3,
        log_bias_field_sd=0.09,
        oblique_share=0.5,
        thick_t1_share=0.08,
        thick_t2_and_flair_share=0.5,
        noise_sd=0.055,
        noisy_share=0.08,
        moving_share=0.15,
        paired_share=0.7,
        large_voxels_share=0.45,
    ),
}
