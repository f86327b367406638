"""Published networks: where their authors keep them, and how each file becomes a network."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mbnma.data import Network


@dataclass(frozen=True)
class Repository:
    """A folder of a GitHub repository, at one commit."""

    name: str
    commit: str
    folder: str = "data"
    licence: str = "GPL-3"

    @property
    def page(self) -> str:
        return f"https://github.com/{self.name}"

    @property
    def address(self) -> str:
        return f"https://raw.githubusercontent.com/{self.name}/{self.commit}/{self.folder}"


@dataclass(frozen=True)
class Published:
    """A data set. `files` has each file's SHA-256 by name, and `read` takes their paths in that order."""

    description: str
    credit: str
    repository: Repository
    files: Mapping[str, str]
    read: Callable[..., Network]


def _obesity(visits: Path, covariance: Path) -> Network:
    import rdata

    with warnings.catch_warnings(action="ignore"):  # about R classes that are read as plain data frames
        table, matrix = rdata.read_rds(visits), np.asarray(rdata.read_rds(covariance))
    # The file's own `dose` is the titration at each visit.
    columns = {"author": "study", "trt": "treatment", "compound": "agent", "mdose": "dose"}
    columns |= {"week": "time", "mean": "y", "se": "se", "N": "n"}
    table = table[list(columns)].rename(columns=columns).reset_index(drop=True)
    visit = table[["study", "treatment", "time"]].assign(row=table.index)
    pairs = visit.merge(visit, on=["study", "treatment"], suffixes=("1", "2"))
    pairs = pairs[pairs["time1"] < pairs["time2"]]
    first, second, sd = pairs.pop("row1"), pairs.pop("row2"), np.sqrt(np.diag(matrix))
    return Network(
        table, correlations=pairs.assign(correlation=matrix[first, second] / sd[first] / sd[second])
    )


def _nsclc(intervals: Path, studies: Path) -> Network:
    rows, arms = (pd.read_csv(path, sep="\t") for path in (intervals, studies))
    names = np.array(["Docetaxel", "BSC", "Pemetrexed", "Gefitinib"])
    table = {
        "study": "Study " + rows["s"].astype(str),
        "treatment": names[arms[["t1", "t2"]].to_numpy()[rows["s"] - 1, rows["a"] - 1] - 1],
        "time": (rows["time"] - 1) * rows["dt"],  # the file numbers the intervals
        "dt": rows["dt"],
        "events": rows["r"],
        "at_risk": rows["n"],
    }
    return Network(pd.DataFrame(table), reference="Docetaxel")


_MBNMATIME = Repository("hugaped/MBNMAtime", "603ac46124fddaf83e10efa8a7953aa54eeb468f")

PUBLISHED: dict[str, Published] = {
    "obesity": Published(
        "Percentage change in body weight by week: 7 studies of liraglutide and semaglutide at several doses, "
        "with each arm's observed correlations. Lower is better.",
        "Strathe, Bøg, Gorst-Rasmussen and colleagues",
        Repository("agorstras/dt-mbnma", "429ae51ea3fed0af05275d706b6b45a28f872b02", "obesity/obesity_data"),
        {
            "datDoseTime.rds": "158bb50c2dec24a3af7f575848f667f5a5f6b169f2dfb5653a79154516dececc",
            "v_mat.rds": "c55e3c519eaf607d4dc7d623dd18df5cab2d3d24e464afb809b276301f6076ed",
        },
        _obesity,
    ),
    "osteopain": Published(
        "Pain scores in osteoarthritis by week, as absolute values from week 0. Lower is better.",
        "Pedder et al. 2019, in the R package MBNMAtime",
        _MBNMATIME,
        {"osteopain.rda": "39708a8b704c72fc774b8135f9950e9d834ba5ec49ab6eb5e049bfbd5d1a3521"},
        partial(Network, reference="Pl_0"),
    ),
    "alog_pcfb": Published(
        "Change in HbA1c by week, at several doses of alogliptin. Lower is better.",
        "Langford et al. 2016, in the R package MBNMAtime",
        _MBNMATIME,
        {"alog_pcfb.rda": "108db17dd085933a91a38f639ebe4e78727f52c34b80c459ac0d84d4f04cd0ac"},
        Network,
    ),
    "triptans": Published(
        "Responders in acute migraine: 70 studies of triptans at several doses. Higher is better.",
        "Thorlund et al. 2014, in the R package MBNMAdose",
        Repository("hugaped/MBNMAdose", "cc415a218fc119db71e857fd11a525852af76a89"),
        {"triptans.rda": "3c5748fe772ec2ee4d6b9cb8e53b2c367fc9c424bb92d34eaded05dca2686f87"},
        Network,
    ),
    "smoking": Published(
        "People who stopped smoking: 24 studies of 4 interventions. Higher is better.",
        "NICE Technical Support Document 4 (Dias et al. 2011), in the R package multinma",
        Repository("cran/multinma", "49d2d1197bfa1a7456b31cd55a46d820c32a15db"),
        {"smoking.rda": "2c39528e4d7a0ac433fa81ae531fcca26092063a1d0e8c5e806f09e5f7441a96"},
        partial(Network, study="studyn", treatment="trtc", reference="No intervention"),
    ),
    "nsclc": Published(
        "Deaths in 2-month intervals in non-small-cell lung cancer: 7 studies of 4 treatments.",
        "Jansen 2011, in the version of Spineli and colleagues",
        Repository(
            "LoukiaSpin/Censoring-in-Network-Meta-Analysis-Time-to-Event-Data",
            "0c1790123df5b7b1676962bcdb6f1e9756c2e103",
        ),
        {
            "Data1.txt": "af6b6becc74fd7cf9a9620fefdfcfdb24925da4402f0aa8f84805a64780bb49c",
            "Add_Data.txt": "bfbe01da4513f61e4a8724323d85f6ddbe54e5878898c7b3fbb09ed0908bab3a",
        },
        _nsclc,
    ),
}
