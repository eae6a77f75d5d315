from django.db import migrations


def add_products(apps, schema_editor):
    products = apps.get_model("shop", "Product").objects
    products.create(item="tea", price_cents=450)
    products.create(item="coffee", price_cents=700)


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]

    operations = [migrations.RunPython(add_products)]
