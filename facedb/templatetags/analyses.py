from django import template

from analytics.analyses import analyses
from analytics.analysis import Analysis

register = template.Library()


@register.simple_tag
def dashboards() -> list[Analysis]:
    return [analysis for analysis in analyses().values() if analysis.tab is not None]
