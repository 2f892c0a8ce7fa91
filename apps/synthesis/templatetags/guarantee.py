from django import template

from ml.synthesis.private.guarantee import describe_epsilon

register = template.Library()
register.filter(describe_epsilon)
