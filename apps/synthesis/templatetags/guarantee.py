from django import template

from ml.traces.notices import describe_epsilon

register = template.Library()
register.filter(describe_epsilon)
