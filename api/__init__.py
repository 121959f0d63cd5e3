"""The functions behind `import gaitscope`."""
