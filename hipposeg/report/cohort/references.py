"""The work that a paper owes a citation or an acknowledgement, when it uses these results."""

from enum import Enum

from hipposeg.models.catalogue import Edition


class Reference(Enum):
    TEMPLATE = (
        "Fonov V, Evans AC, Botteron K, Almli CR, McKinstry RC, Collins DL. Unbiased average "
        "age-appropriate atlases for pediatric studies. NeuroImage 2011;54(1):313–327. "
        "doi:10.1016/j.neuroimage.2010.07.033"
    )
    TR_CAPSNET = (
        "Sun T, Wang Z, Smith CD, Liu J. Trace-back along capsules and its application on semantic "
        "segmentation. 2019. arXiv:1901.02920"
    )
    DECATHLON = (
        "Antonelli M, Reinke A, Bakas S, et al. The Medical Segmentation Decathlon. Nat Commun "
        "2022;13:4128. doi:10.1038/s41467-022-30695-9"
    )
    HCP = (
        "Van Essen DC, Smith SM, Barch DM, Behrens TEJ, Yacoub E, Ugurbil K. The WU-Minn Human "
        "Connectome Project: an overview. NeuroImage 2013;80:62–79. "
        "doi:10.1016/j.neuroimage.2013.05.041"
    )
    FREESURFER = (
        "Fischl B, Salat DH, Busa E, et al. Whole brain segmentation: automated labeling of "
        "neuroanatomical structures in the human brain. Neuron 2002;33(3):341–355. "
        "doi:10.1016/S0896-6273(02)00569-X"
    )
    HARVARD_OXFORD = (
        "Rushmore RJ, Sunderland K, Carrington H, et al. Anatomically curated segmentation of "
        "human subcortical structures in high resolution magnetic resonance imaging: an open "
        "science approach. Front Neuroanat 2022;16:894606. doi:10.3389/fnana.2022.894606"
    )
    SYNTHSEG = (
        "Billot B, Greve DN, Puonti O, et al. SynthSeg: segmentation of brain MRI scans of any "
        "contrast and resolution without retraining. Med Image Anal 2023;86:102789. "
        "doi:10.1016/j.media.2023.102789"
    )
    IXI = "The IXI data set. https://brain-development.org/ixi-dataset/"


# What a model learnt from, in the words of a sentence.
TRAINING_DATA = {
    Reference.DECATHLON: "the Medical Segmentation Decathlon",
    Reference.HCP: "scans of the Human Connectome Project",
    Reference.FREESURFER: "their labels from FreeSurfer",
    Reference.HARVARD_OXFORD: "their manual labels from the Harvard-Oxford Atlas 2.0",
    Reference.SYNTHSEG: "images synthesised from SynthSeg's label maps",
}
ACKNOWLEDGEMENTS = {
    # The project's terms of use ask for these very words.
    Reference.HCP: (
        "Data were provided in part by the Human Connectome Project, WU-Minn Consortium (Principal "
        "Investigators: David Van Essen and Kamil Ugurbil; 1U54MH091657) funded by the 16 NIH "
        "Institutes and Centers that support the NIH Blueprint for Neuroscience Research; and by "
        "the McDonnell Center for Systems Neuroscience at Washington University."
    ),
    Reference.HARVARD_OXFORD: (
        "The Harvard-Oxford Atlas 2.0 comes from the Center for Morphometric Analysis, and was "
        "funded by NIH grant R01MH112748."
    ),
    Reference.DECATHLON: (
        "The Decathlon's hippocampi were scanned and labelled at Vanderbilt University Medical "
        "Center (CC BY-SA 4.0)."
    ),
    Reference.IXI: "The norms' starting curves were fitted on the IXI data set (CC BY-SA 3.0).",
}


def trained_on(edition: Edition) -> list[Reference]:
    """As NOTICE has it. Every model began as `decathlon`, and later editions use all the data."""
    if edition.model == "decathlon":
        return [Reference.DECATHLON]
    if edition.number > 1:
        return list(TRAINING_DATA)
    manual = [Reference.HARVARD_OXFORD] if edition.model == "harvard" else []
    return [Reference.DECATHLON, Reference.HCP, Reference.FREESURFER, *manual]
