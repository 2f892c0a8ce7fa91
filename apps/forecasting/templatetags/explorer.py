from django import template

from apps.forecasting.explorer.cache import has_atlas

register = template.Library()
register.filter(has_atlas)
