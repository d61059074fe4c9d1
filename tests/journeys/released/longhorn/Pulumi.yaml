name: journey
runtime: python
