from django import forms


class TrajectoryQueryForm(forms.Form):
    attacker = forms.ChoiceField(choices=[("order", "order"), ("steps", "steps")], required=False)
    revealed = forms.RegexField(r"^[0-9a-f]+\Z", required=False, help_text="Bit i of this hexadecimal is point i.")
    bits = forms.FloatField(min_value=0, required=False)
