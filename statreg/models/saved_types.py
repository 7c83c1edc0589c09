"""The only classes that a saved model may hold, by the tag that the file gives each.

A tag is part of the file format and never changes. When a class moves or is renamed, change its place here.
"""

TYPES = {
    "Block": "statreg.core.design:Block",
    "Design": "statreg.core.design:Design",
    "Conditioner": "statreg.core.estimates:Conditioner",
    "Covariance": "statreg.core.estimates:Covariance",
    "Estimates": "statreg.core.estimates:Estimates",
    "RowCounts": "statreg.core.training:RowCounts",
    "Training": "statreg.core.training:Training",
    "WorkingProblem": "statreg.core.training:WorkingProblem",
    "FactorCoding": "statreg.formula.coding:FactorCoding",
    "NumberCoding": "statreg.formula.coding:NumberCoding",
    "Encoder": "statreg.formula.encoder:Encoder",
    "Memory": "statreg.formula.scope:Memory",
    "Terms": "statreg.formula.terms:Terms",
    "Contrast": "statreg.formula.values:Contrast",
    "CovarianceChoice": "statreg.inference.covariance:CovarianceChoice",
    "Unlog": "statreg.models.gaussian:Unlog",
    "LinearFit": "statreg.models.lm:LinearFit",
    "LinearSpec": "statreg.models.lm:LinearSpec",
}
