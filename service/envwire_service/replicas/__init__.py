"""Lets any replica answer for any session. They share nothing but the recorder's database."""
