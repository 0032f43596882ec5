"""Generate the README's figure: python docs/figures/margins.py"""

from pathlib import Path

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_moons

import cvxsvm as svm

centers = [[-1.5, -1], [1.5, 1]]
problems = {
    "Hard margin": svm.HardMargin(
        *make_blobs(50, centers=centers, cluster_std=0.7, random_state=1)
    ),
    "Soft margin": svm.SoftMargin(
        *make_blobs(50, centers=centers, cluster_std=1.3, random_state=3)
    ),
    "RBF kernel": svm.SoftMargin(*make_moons(80, noise=0.17, random_state=0), 10, kernel=svm.RBF()),
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.8), layout="constrained")
for ax, (name, problem) in zip(axes, problems.items(), strict=True):
    solution = problem.solve()
    svm.plots.boundary(problem, solution, ax=ax)
    gap = solution.certificate.relative_gap
    ax.set(title=f"{name}: relative gap {gap:.0e}", xlabel="", ylabel="", xticks=[], yticks=[])
    ax.set_aspect("auto")
    ax.get_legend().remove()
figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=7)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
