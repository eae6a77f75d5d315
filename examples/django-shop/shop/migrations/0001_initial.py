from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Product",
            fields=[
                ("item", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("price_cents", models.BigIntegerField()),
            ],
            options={"db_table": "products"},
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("customer", models.CharField(max_length=200)),
                ("product", models.ForeignKey(db_column="item", on_delete=models.PROTECT, to="shop.product")),
                ("quantity", models.IntegerField()),
                ("total_cents", models.BigIntegerField()),
            ],
            options={"db_table": "orders"},
        ),
    ]
