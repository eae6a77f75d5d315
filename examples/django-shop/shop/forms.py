from django import forms


class TextField(forms.CharField):
    """JSON can also hold what a browser's form cannot: other types, and half a surrogate pair."""

    def to_python(self, value):
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            raise forms.ValidationError("Enter printable text.")
        return super().to_python(value)


class OrderForm(forms.Form):
    customer = TextField(max_length=200)
    item = TextField(max_length=100)
    quantity = forms.IntegerField(min_value=1, max_value=1_000_000)
