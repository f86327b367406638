"""The published networks, each with only the roles and the reference that its columns leave open."""

import mbnma

BY_NUMBER = {"study": "studyn", "treatment": "trtc"}
KEYWORDS = {
    "obesity": {},
    "nma_blocker": BY_NUMBER | {"reference": "Control"},
    "nma_diabetes": BY_NUMBER | {"reference": "Beta Blocker"},
    "nma_dietary_fat": BY_NUMBER | {"reference": "Control", "exposure": "E"},
    "nma_parkinsons": {"study": "studyn", "treatment": "trtn", "reference": 4},
    "nma_smoking": BY_NUMBER | {"reference": "No intervention"},
    "nma_thrombolytics": BY_NUMBER | {"reference": "SK"},
    "dose_gout": {},
    "dose_psoriasis75": {},
    "dose_ssi_closure": {"treatment": "trt"},
    "dose_ssri": {},
    "dose_triptans": {},
    "time_diabetes": {},
    "time_copd": {},
    "time_alog_pcfb": {},
    "time_hyalarthritis": {},
    "time_goutsua_cfbcomb": {},
    "time_osteopain": {"reference": "Pl_0"},
    "time_obesitybw_cfb": {},
    "survival_bonner_km": {},
    "survival_melanoma": {"reference": "Dacarbazine"},
    "survival_nsclc": {"reference": "Docetaxel"},
    "survival_ndmm_ipd": {},
}


def published_network(folder, name):
    path = folder / f"{name}.csv"
    if name.endswith("_km"):
        return mbnma.Network.from_km(path, folder / f"{name.removesuffix('_km')}_at_risk.csv")
    read = mbnma.Network.from_ipd if name.endswith("_ipd") else mbnma.Network
    return read(path, **KEYWORDS[name])
