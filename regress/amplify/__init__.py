"""Which params hit soonest?"""
