"""Teach a network the cranial cavity, from whole-head label maps that are painted as scans."""
