from django import template

from ml.private.guarantee import describe_epsilon

register = template.Library()
register.filter(describe_epsilon)
